"""What a job may ask for, declared once.

The insert-time checks, the `options` view and the manual's table all come from here.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

Distance = Literal["euclidean", "manhattan", "cosine", "haversine", "gower", "precomputed"]
Linkage = Literal["ward", "single", "complete", "average", "centroid"]
Scale = Literal["standard", "none", "minmax", "robust"]
Missing = Literal["auto", "skip", "impute", "error", "pairwise"]
Treatment = Literal["codes", "spellings", "far_rows", "rare_values", "coordinates", "log_unit"]

MAX_K = 10_000
MAX_GROUPS = 10_000

# The tasks whose every job heeds an option. Without "fit", the algorithms' records say who else.
_FITS = ["fit"]
_READERS = ["fit", "evaluate"]
_SOME: list[str] = []


def _option(default: Any, tasks: list[str], expects: str, meaning: str, **bounds: Any) -> Any:
    extra: dict[str, Any] = {"tasks": tasks, "expects": expects}
    return Field(default, description=meaning, json_schema_extra=extra, **bounds)


class Options(BaseModel):
    """A job's `options`. None stands for a default that depends on the data."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    seed: int = _option(
        0, [*_READERS, "cut"], "a whole number from 0 to 4294967295",
        "Seeds every random choice.", ge=0, le=2**32 - 1,
    )  # fmt: skip
    read: Literal["snapshot", "direct"] = _option(
        "snapshot", [*_READERS, "score"], '"snapshot" or "direct"',
        "Copy the input at insert time, or let the worker read the source.",
    )  # fmt: skip
    scale: Scale | None = _option(
        None, _READERS, '"standard", "none", "minmax" or "robust"',
        "How features are scaled. By default standard; vectors, arrays and coordinates are left "
        "as they are, and gower uses minmax.",
    )  # fmt: skip
    missing: Missing = _option(
        "auto", _READERS, '"auto", "skip", "impute", "error" or, for gower, "pairwise"',
        "What happens to a row with a NULL, NaN or infinite feature. auto labels it if it has "
        "most of its features.",
    )  # fmt: skip
    log: Literal["auto"] | list[str] = _option(
        "auto", _READERS, '"auto" or an array of feature names',
        "Features to take the log of before scaling. auto takes those with a long tail.",
    )  # fmt: skip
    clean: list[Treatment] | None = _option(
        None, _READERS,
        'an array of "codes", "spellings", "far_rows", "rare_values", "coordinates" and "log_unit"',
        "The treatments that values may get. By default all, or just spellings where scale, log, "
        "eps or starting keys are given.",
    )  # fmt: skip
    reduce: Annotated[int, Field(ge=1, le=20_000)] | Annotated[float, Field(gt=0, lt=1)] | None = _option(  # noqa: E501
        None, _READERS, "a whole number from 1 to 20000, or a share above 0 and below 1",
        "Fits on this many principal components, or on enough for this share of the variance.",
    )  # fmt: skip
    weights: dict[str, Annotated[float, Field(ge=0, le=1e6)]] = _option(
        {}, _READERS, "an object of feature names and numbers from 0 to 1000000",
        "Multiplies each named feature after scaling.",
    )  # fmt: skip
    row_weight: str | None = _option(
        None, ["evaluate", "score"], "the name of a column of numbers from 0",
        "Counts each row as that many copies of it.",
    )  # fmt: skip
    describe: list[str] = _option(
        [], _READERS, "an array of column names", "Columns to profile without clustering on them."
    )
    exclude: list[str] = _option(
        [],
        _READERS,
        "an array of column names",
        "Columns to leave out, where no features are named.",
    )
    group_by: str | None = _option(
        None, _FITS, "a column name",
        f"Clusters the rows of each of its values by themselves, for up to {MAX_GROUPS} values.",
    )  # fmt: skip
    distance: Distance = _option(
        "euclidean", _READERS,
        '"euclidean", "manhattan", "cosine", "haversine", "gower" or "precomputed"',
        "How far apart two rows are.",
    )  # fmt: skip
    k_range: Annotated[list[Annotated[int, Field(ge=2, le=MAX_K)]], Field(min_length=2, max_length=2)] | None = _option(  # noqa: E501
        None, _SOME,
        f"[lowest, highest], each from 2 to {MAX_K}",
        "The values of k to try when k is NULL. By default the likely ones up to 100, or 2 to 10 "
        "where k_by names one rule.",
    )  # fmt: skip
    k_by: Literal["auto", "silhouette", "elbow", "gap", "bic"] = _option(
        "auto", _SOME, '"auto", "silhouette", "elbow" or "gap"; for mixture also "bic"',
        "How k is chosen when it is NULL. auto finds the natural groups, or else a few segments "
        "that repeat on resampled rows; a mixture goes by BIC.",
    )  # fmt: skip
    silhouette: Literal["auto", "exact", "sampled"] = _option(
        "auto", [*_READERS, "cut"], '"auto", "exact" or "sampled"',
        "auto is exact up to 20,000 rows, or fewer where they are wide, and uses a seeded sample "
        "above.",
    )  # fmt: skip
    sample: int | None = _option(
        None, _SOME, "a whole number from 2 to 100000000",
        "Fits on this many rows, and labels the others by nearness.", ge=2, le=100_000_000,
    )  # fmt: skip
    stability: int = _option(
        0, _FITS, "a whole number from 0 to 1000",
        "Bootstrap refits for the stability of each cluster.", ge=0, le=1000,
    )  # fmt: skip
    publish: bool = _option(
        True, _FITS, "true or false", "Whether the model's new version becomes the published one."
    )
    inherit: bool = _option(
        True, _FITS, "true or false", "Whether a refit starts from its model's settings."
    )
    init: Literal["auto", "kmeans++", "random", "pca"] | list[int | str] = _option(
        "auto", _SOME,
        '"auto", "kmeans++", "random" or an array of keys; for som "auto", "pca" or "random"',
        "Where the fit starts.",
    )  # fmt: skip
    restarts: int = _option(
        1, _SOME, "a whole number from 1 to 1000",
        "Fits from this many starts and keeps the best.", ge=1, le=1000,
    )  # fmt: skip
    max_iter: int = _option(
        300, _SOME, "a whole number from 1 to 100000",
        "The most iterations of one fit.", ge=1, le=100_000,
    )  # fmt: skip
    tol: float = _option(
        1e-4, _SOME, "a number from 0 to 1",
        "kmeans stops when the centres' summed squared move is at most this share of the mean "
        "feature variance; kmedoids, when a pass cuts the cost by less than this share; "
        "mixture, when a row's mean log-likelihood changes by at most this.",
        ge=0, le=1,
    )  # fmt: skip
    stop: Literal["stable", "ratio"] = _option(
        "stable", _SOME, '"stable" or "ratio"',
        "ratio also stops when BCV/WCV no longer rises.",
    )  # fmt: skip
    size: Annotated[list[Annotated[float, Field(ge=0, le=1e30)] | None], Field(min_length=2, max_length=2)] | None = _option(  # noqa: E501
        None, _SOME, "[fewest, most], each a number from 0, or null for no bound",
        "Bounds the rows of each cluster, or their weight under row_weight.",
    )  # fmt: skip
    covariance: Literal["auto", "full", "tied", "diag", "spherical"] = _option(
        "auto", _SOME, '"auto", "full", "tied", "diag" or "spherical"',
        "The shapes that a mixture's clusters may have. auto chooses by BIC.",
    )  # fmt: skip
    linkage: Linkage | None = _option(
        None, _SOME, '"ward", "single", "complete", "average" or "centroid"',
        "The distance between clusters. By default ward, or average where the distance is not "
        "Euclidean.",
    )  # fmt: skip
    height: float | None = _option(
        None, ["cut"], "a number from 0", "Where to cut the tree, in place of k.", ge=0, le=1e300
    )
    eps: float | None = _option(
        None, _SOME, "a number above 0",
        "The neighbourhood's radius, in scaled units. By default estimated.", gt=0, le=1e300,
    )  # fmt: skip
    min_points: int | None = _option(
        None, _SOME, "a whole number from 1 to 1000000",
        "The rows, itself included, that a row's neighbourhood must hold. By default up to 5 for "
        "hdbscan; for dbscan at least 5, and it grows with the rows.", ge=1, le=1_000_000,
    )  # fmt: skip
    min_cluster_size: int | None = _option(
        None, _SOME, "a whole number from 2 to 1000000000",
        "The fewest rows that make a cluster. By default about the square root of the rows.",
        ge=2, le=1_000_000_000,
    )  # fmt: skip
    grid: Annotated[list[Annotated[int, Field(ge=1, le=1000)]], Field(min_length=2, max_length=3)] | None = _option(  # noqa: E501
        None, _SOME, "two or three sizes, with at most 10000 units in all",
        "The map's lattice. By default a square sized from the rows.",
    )  # fmt: skip
    topology: Literal["rectangular", "hexagonal"] = _option(
        "rectangular",
        _SOME,
        '"rectangular" or "hexagonal"',
        "hexagonal needs a 2-D grid.",
    )
    neighborhood: Literal["gaussian", "bubble"] = _option(
        "gaussian",
        _SOME,
        '"gaussian" or "bubble"',
        "How the pull fades around the winner.",
    )
    epochs: int | None = _option(
        None, _SOME, "a whole number from 1 to 10000",
        "Passes over the rows. By default sized from the rows and the units.", ge=1, le=10_000,
    )  # fmt: skip
    learning_rate: float = _option(
        0.5, _SOME, "a number above 0, up to 1", "The first step's size.", gt=0, le=1
    )


def is_for_every_fit(option: str) -> bool:
    """Otherwise an algorithm's record says whether it heeds the option."""
    declared: Any = Options.model_fields[option].json_schema_extra
    return "fit" in declared["tasks"]
