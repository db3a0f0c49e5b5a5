"""A rule's SQL, as core/explain/rules/sql_conditions.py writes it, put into words."""

import re

from dbcluster.report.wording import shortened

_QUOTED = r'"(?:[^"]|"")*"'
_WORDS = {
    ">=": "≥",
    "<=": "≤",
    "<>": "is not",
    "=": "is",
    "IS NOT NULL": "has a value",
    "NOT IN": "is none of",
    "IN": "is one of",
    "BETWEEN": "is between",
    "AND": "and",
    "OR": "or",
    "NOT": "not",
}
# Names and texts come first, so that nothing inside them is taken for SQL.
_TOKEN = re.compile(
    rf"""
    extract\(epoch\ FROM\ (?P<seconds>{_QUOTED})\)
    | (?P<name>{_QUOTED})
    | (?:DATE|TIMESTAMP|TIMESTAMPTZ)\ '(?P<time>[^']*)'
    | (?P<text>E?'(?:[^']|'')*')
    | (?P<cast>::\w+|\ COLLATE\ "C")
    | (?P<duration>-?\d+\ \*\ (?:86400|3600|60))\b
    | (?P<number>\b\d+(?:\.\d+)?(?:e[-+]?\d+)?)
    | (?P<word>>=|<=|<>|=|\b(?:IS\ NOT\ NULL|NOT\ IN|IN|BETWEEN|AND|OR|NOT)\b)
    """,
    re.VERBOSE,
)
_UNITS = {"86400": "days", "3600": "hours", "60": "minutes"}


def in_words(condition: str) -> str:
    return _TOKEN.sub(_token_in_words, condition)


def _token_in_words(match: re.Match[str]) -> str:
    kind = match.lastgroup or ""
    token = match[kind]
    match kind:
        case "name" | "seconds":
            name = token[1:-1].replace('""', '"')
            has_unit = re.match(r" \S+ -?\d+ \* ", match.string[match.end() :])
            return name if kind == "name" or has_unit else f"{name} in seconds"
        case "time":
            return token.replace(" 00:00:00", "").replace("+00", " UTC")
        case "text":
            text = token[2:-1].replace("\\\\", "\\") if token[0] == "E" else token[1:-1]
            return "“" + shortened(text.replace("''", "'"), 60) + "”"
        case "duration":
            count, _, size = token.split()
            return f"{count} {_UNITS[size].removesuffix('s' * (count == '1'))}"
        case "number":
            return _number(token)
        case "word":
            return _WORDS[token]
        case _:
            return ""


def _number(token: str) -> str:
    """224.999 reads 225, but 51.5012 stays: its neighbour may be 51.5034."""
    value = float(token)
    if value.is_integer():
        return f"{value:,.0f}" if 10_000 <= value < 1e15 else token
    rounded = f"{value:.5g}"
    return rounded if len(rounded) < len(token) - 1 and value < 10_000 else f"{value:,.9g}"
