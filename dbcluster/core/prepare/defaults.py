"""Settles the options whose default depends on the data, so that a refit can be given them."""

from collections.abc import Sequence
from typing import Any, get_args

from dbcluster.core.prepare.column_choice import find_coordinates
from dbcluster.core.prepare.survey import Survey
from dbcluster.core.prepare.tails import has_long_tail
from dbcluster.options import Options, Treatment


def has_fixed_space(options: Options) -> bool:
    """These options speak of the numbers as they are, so they must then stay so."""
    return (
        options.scale is not None
        or options.log != "auto"
        or options.eps is not None
        or not isinstance(options.init, str)
    )


def treatments(options: Options) -> list[Treatment]:
    if options.clean is not None:
        return options.clean
    return ["spellings"] if has_fixed_space(options) else list(get_args(Treatment))


def resolve_options(
    features: Sequence[Survey], options: Options, allows_globe: bool
) -> tuple[list[Survey], Options]:
    """The features in the order that the distance needs, and the options with nothing left open."""
    features, clean = list(features), set(treatments(options))
    is_free = not has_fixed_space(options)
    coordinates = find_coordinates(features)
    chosen: dict[str, Any] = {}

    is_plain = is_free and "distance" not in options.model_fields_set and "coordinates" in clean
    needs_axes = options.weights or options.reduce or options.missing == "impute"
    if coordinates and len(features) == 2 and is_plain and allows_globe and not needs_axes:
        features, chosen["distance"] = list(coordinates[0]), "haversine"

    if options.log == "auto":
        is_wanted = "log" in options.model_fields_set or (is_free and options.distance != "gower")
        places = {each.column.name for pair in coordinates for each in pair}
        chosen["log"] = [
            each.column.name
            for each in features
            if is_wanted
            and options.distance != "haversine"
            and each.column.kind in ("number", "money", "interval")
            and each.column.name not in places
            and has_long_tail(each.ascending)
        ]
        if chosen["log"]:
            clean.add("log_unit")
    chosen["clean"] = [name for name in get_args(Treatment) if name in clean]
    return features, options.model_copy(update=chosen)
