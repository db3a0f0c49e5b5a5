"""What a column's name says about its values."""

import functools
import re

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+")

_ID_WORDS = {
    "id", "ids", "key", "pk", "fk", "sk", "uuid", "guid", "zip", "zipcode", "postcode", "fips",
    "phone", "ssn", "isbn", "sku", "idnum", "idno", "idcode", "identifier", "fip",
}  # fmt: skip
# Alone, these number the rows or name what a row is about.
_ID_NAMES = {
    "index", "idx", "unnamed", "row", "rowname", "rownames", "rownum", "obs", "observation",
    "record", "serial", "subject", "subj", "patient", "participant", "respondent", "person",
    "individual", "student", "customer", "user", "account", "household", "firm",
}  # fmt: skip
# Words that end in "id" without being run together from one, as HOSTID is.
_NO_ID = re.compile(
    r"(aid|oid|acid|bid|grid|lipid|solid|fluid|liquid|valid|humid|arid|rapid|covid|hybrid|squid"
    r"|amid|orchid|aphid|gravid|rigid|vivid|timid|florid|madrid|david|^kid|^mid|^lid|^did|^resid)$"
)
_SERIAL_ENDINGS = ("no", "nr", "num", "number", "ref")
_CODE_ENDINGS = ("code", "cod", "index", "idx")
_CODE_WORDS = {
    "cd", "type", "category", "cat", "class", "group", "grp", "status", "kind", "region",
    "zone", "state", "county", "country", "district", "city", "site", "channel", "segment",
    "cluster", "label", "department", "dept", "branch", "store", "brand", "industry",
    "occupation", "race", "ethnicity", "religion", "gender", "sex", "colour", "color", "species",
    "treatment", "block", "batch", "plot", "trt", "arm", "stratum", "strata", "pair", "litter",
    "center", "centre", "clinic", "hospital", "inst", "institution", "village", "town", "province",
    "company", "team", "warehouse", "supplier", "vendor", "sector", "sic", "naics",
    "commune", "municipality", "borough", "parish", "precinct", "ward", "tract", "puma", "psu",
    "classroom", "provider", "agency", "manufacturer", "occ", "occup", "plan", "tier",
}  # fmt: skip
# Before a code word, these make it an amount: "spend_per_store", "n_class".
_AMOUNT_WORDS = {
    "per", "in", "at", "by", "of", "n", "num", "number", "count", "total", "sum", "avg", "mean",
    "to", "from", "dist", "distance", "days", "years", "time",
}  # fmt: skip
_CALENDAR_NAMES = {
    "year", "yr", "quarter", "qtr", "month", "week", "day", "weekday", "dayofweek", "dow",
    "dayofmonth", "dayofyear", "hour", "minute", "date", "season", "wave", "period",
}  # fmt: skip
_POPULATION_WORDS = {"pop", "population", "inhabitants", "residents"}
_AXES = {"lat": 1, "latitude": 1, "lon": 2, "long": 2, "lng": 2, "longitude": 2}


def words_of(name: str) -> list[str]:
    """Of snake_case, camelCase or spaced names, without their digits."""
    return [word.lower() for word in _WORD.findall(name)] or [""]


def names_an_id(name: str) -> bool:
    words = words_of(name)
    last = words[-1]
    return (
        words[0] == "id"
        or (last in _ID_WORDS and not _AMOUNT_WORDS.intersection(words))
        or (last.endswith("id") and not _NO_ID.search(last))
        or "".join(words) in _ID_NAMES
    )


def names_only_an_id(name: str) -> bool:
    """As "visit_id", but not "index" or "lipid", which may be measured."""
    words = words_of(name)
    return words[-1] == "id" or "".join(words) in ("rowname", "rownames")


def names_a_serial(name: str) -> bool:
    """As "order_no". The values must bear it out, since "call_number" may be a count."""
    return words_of(name)[-1].endswith(_SERIAL_ENDINGS)


def names_a_code(name: str) -> bool:
    words = words_of(name)
    if words[1:] and words[-1] in ("index", "idx"):  # as "model_type_index"
        words.pop()
    is_code_word = words[-1] in _CODE_WORDS or words[-1].endswith(("code", "cod"))
    return is_code_word and not _AMOUNT_WORDS.intersection(words)


def names_only_a_code(name: str) -> bool:
    """As "county" or "county_code", but not "sales_county", which may be an amount."""
    words = words_of(name)
    return names_a_code(name) and (len(words) == 1 or words[-1].endswith(_CODE_ENDINGS))


def names_a_calendar_part(name: str) -> bool:
    return "".join(words_of(name)) in _CALENDAR_NAMES


def names_a_population(name: str) -> bool:
    return not _POPULATION_WORDS.isdisjoint(words_of(name))


@functools.lru_cache(maxsize=4096)  # each group of a job asks again
def globe_axis(name: str) -> int:
    """1 for a latitude, 2 for a longitude, else 0. The last word decides: lat_lon.longitude."""
    return next((_AXES[word] for word in words_of(name)[::-1] if word in _AXES), 0)
