"""Numbers and names as people write them."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import UTC, datetime

_LARGE = ((1e12, "T"), (1e9, "B"), (1e6, "M"))


def figure(value: float, digits: int = 3) -> str:
    if 10 ** (digits - 1) <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value + 0.0:.{digits}g}"


def quantity(value: float, digits: int = 3) -> str:
    """A column's value. There is no comma below 10,000, so that a year reads as one."""
    for size, suffix in _LARGE:
        if 0.9995 * size <= abs(value) < 999.5 * size:
            return f"{value / size:.{digits}g}{suffix}"
    text = figure(value, digits)
    return text.replace(",", "") if abs(value) < 10_000 else text


def moment(time: datetime) -> str:
    utc = time.astimezone(UTC)
    return f"{utc.day} {utc:%b %Y, %H:%M} UTC"


def percent(share: float, decimals: int = 0) -> str:
    """Never rounds to none or all."""
    step = 10 ** -(decimals + 2)
    if 0 < share < step / 2:
        return f"<{step:.{decimals}%}"
    if 1 - step / 2 <= share < 1:
        return f">{1 - step:.{decimals}%}"
    return f"{share:.{decimals}%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def sampled_rows(n_drawn: int, n_rows: int) -> str:
    return "a row" if n_drawn == n_rows else f"one of {n_drawn:,} sampled rows"


def listed(names: Sequence[str], most: int = 6) -> str:
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def shortened(name: str, width: int) -> str:
    """One line of at most `width`. The middle goes, as long names often differ at their ends."""
    line = re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", name).strip() or "(blank)"
    if text_width(line[: width + 1]) <= width:
        return line
    tail = _start(line[::-1], width // 3)[::-1]
    return f"{_start(line, width - 1 - width // 3)}…{tail}"


def text_width(line: str) -> int:
    """In Latin letters, of which an East Asian character takes two."""
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in line)


def _start(line: str, width: int) -> str:
    start = line[:width]
    while text_width(start) > width:
        start = start[:-1]
    return start
