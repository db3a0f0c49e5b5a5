"""Clusters of places: their longitudes' figures, and descriptions as a centre and a radius.

A cluster's centre is the mean of its rows as unit vectors, which is right across the date line and
at the poles. Its longitudes are unwrapped around that centre before they are averaged.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints, Labels
from dbcluster.core.data.column_names import names_a_population
from dbcluster.core.data.columns import Column
from dbcluster.core.explain.cluster_rows import ClusterRows, offsets_of
from dbcluster.core.explain.effect_sizes import Contrast, contrast_columns
from dbcluster.core.explain.value_text import shortened
from dbcluster.core.geometry.globe import continuous, to_degrees, unit_vectors, unwrapped
from dbcluster.core.geometry.space import EARTH_RADIUS_METRES
from dbcluster.runtime.rowwise import chunk_results, per_row, sum_rows

_WITHIN_RADIUS = 0.9  # the least share of a cluster's rows
_MANY_NAMES = 20


class Places(NamedTuple):
    latitude: Column
    longitude: Column
    centres: Floats  # (k + 1, 3) unit vectors; the last is the noise's


def locate(latitude: Column, longitude: Column, clusters: ClusterRows) -> Places:
    k = clusters.k

    def add_up(labels: Labels, *degrees: Floats) -> Floats:
        return np.stack(
            [np.bincount(labels, axis, k + 1) for axis in unit_vectors(*degrees).T], axis=1
        )

    sums = sum_rows(add_up, clusters.labels, latitude.values, longitude.values)
    lengths = np.linalg.norm(sums, axis=1, keepdims=True)
    return Places(latitude, longitude, sums / np.where(lengths > 0, lengths, 1))


def contrast_places(places: Places, clusters: ClusterRows) -> list[Contrast]:
    """Latitude, then longitude, whose figures run from 0 to 360 if the source's do."""
    column = places.longitude
    centres = to_degrees(places.centres)[1]
    centres[clusters.sizes > 0] = continuous(centres[clusters.sizes > 0])
    values = per_row(
        lambda labels, chunk: unwrapped(chunk, centres[labels]), clusters.labels, column.values
    )
    north, east = contrast_columns([places.latitude, replace(column, values=values)], clusters)
    is_to_360 = any(chunk_results(lambda chunk: (chunk > 180).any(), column.values))
    middle = 180 if is_to_360 else 0

    def wrapped(figures: Floats) -> Floats:
        return np.where(figures == -180, 180, unwrapped(figures, middle))

    no_totals = np.full_like(north.means, np.nan)
    return [
        replace(north, shares_of_total=no_totals, is_rate=False),
        replace(
            east,
            column=column,
            means=wrapped(east.means),
            medians=wrapped(east.medians),
            overall_means=wrapped(east.overall_means),
            shares_of_total=no_totals,
            is_rate=False,
        ),
    ]


def describe_places(
    places: Places, described: Sequence[Contrast], names: Sequence[Column], clusters: ClusterRows
) -> tuple[list[str], dict[int, int]]:
    """The descriptions, and for each cluster that is named after one of its rows, that row.

    `names` are the described columns whose values mostly belong to one row each.
    """
    rows, starts = clusters.sample(clusters.sample_sizes), offsets_of(clusters.sample_sizes)
    points = unit_vectors(places.latitude.values[rows], places.longitude.values[rows])
    chords = np.linalg.norm(points - np.repeat(places.centres, np.diff(starts), axis=0), axis=1)
    kilometres = 2 * EARTH_RADIUS_METRES / 1000 * np.arcsin(np.minimum(chords / 2, 1))

    namesakes = _namesakes(places, described, names[0], clusters) if names else {}
    codes = names[0].values[np.array([*namesakes.values()])] if namesakes else []
    titles = {
        label: f"around {shortened(names[0].categories[int(code)])}"
        for label, code in zip(namesakes, codes, strict=True)
    }
    descriptions = []
    for label, centre in enumerate(to_degrees(places.centres[:-1]).T.tolist()):
        is_whole = clusters.sample_sizes[label] == clusters.sizes[label]
        circle = _circle(centre, kilometres[starts[label] : starts[label + 1]], is_whole)
        title = titles.get(label) or _shared_name(described, label)
        descriptions.append(f"{title}: {circle}" if title else circle)
    return descriptions, namesakes


def _circle(centre: list[float], kilometres: Floats, is_whole: bool) -> str:
    """`kilometres` are the distances to the centre, of all of the rows if `is_whole`."""
    farthest = kilometres.max()
    radius = np.sort(kilometres)[math.ceil(_WITHIN_RADIUS * len(kilometres)) - 1]
    if farthest < 1.5 * radius:
        radius = farthest
    # The centre is rounded to a fiftieth of the radius or better, and the radius allows for that.
    decimals = int(np.clip(math.ceil(math.log10(4_000 / max(radius, 1e-9))), 1, 5))
    north, east = (round(degrees, decimals) for degrees in centre)
    point = f"{abs(north):.{decimals}f}°{'NS'[north < 0]} {abs(east):.{decimals}f}°{'EW'[east < 0]}"
    if radius < 0.001:
        return f"{'' if is_whole and farthest < 0.001 else 'mostly '}at {point}"
    radius += 80 * 10.0**-decimals
    step = 10.0 ** (math.floor(math.log10(radius)) - 1)
    radius = math.ceil(radius / step) * step
    return f"{'' if is_whole and farthest <= radius else 'mostly '}within {radius:g} km of {point}"


def _shared_name(described: Sequence[Contrast], label: int) -> str:
    """A value that many of the cluster's rows have, and few other rows, such as a city."""
    for contrast in described:
        column = contrast.column
        if column.kind != "category" or contrast.has_few_values[label]:
            continue
        entry = contrast.means[label].argmax()
        share = contrast.means[label, entry] * contrast.counts[label] / contrast.sizes[label]
        if contrast.shares_of_total[label, entry] > 0.5:
            value = shortened(column.categories[contrast.codes[label, entry]])
            if share > 0.5:
                return f"mostly {column.name} = {value}"
            if len(column.categories) > _MANY_NAMES and share * contrast.sizes[label] >= 3:
                return f"including {value}"
    return ""


def _namesakes(
    places: Places, described: Sequence[Contrast], names: Column, clusters: ClusterRows
) -> dict[int, int]:
    """Each cluster's most populous named row; failing that, its heaviest or its most central."""
    k, centres = clusters.k, places.centres
    numbers = (each.column for each in described if each.column.kind == "number")
    sizes = [column.values for column in numbers if names_a_population(column.name)]
    sizes += [clusters.weights] if len(clusters.weights) else []

    def best_of(rows: Ints, labels: Labels, scores: Floats) -> tuple[Ints, Labels, Floats]:
        order = np.lexsort((-scores, labels))
        best = order[np.unique(labels[order], return_index=True)[1]]
        return rows[best], labels[best], scores[best]

    def in_chunk(
        rows: range, labels: Labels, codes: Floats, north: Floats, east: Floats, *size: Floats
    ) -> tuple[Ints, Labels, Floats]:
        scores = -np.linalg.norm(unit_vectors(north, east) - centres[labels], axis=1)
        if size:
            scores = np.where(size[0] > 0, size[0], scores)
        named = np.flatnonzero(~np.isnan(codes) & (labels < k))
        return best_of(rows.start + named, labels[named], scores[named])

    columns = names.values, places.latitude.values, places.longitude.values, *sizes[:1]
    found = chunk_results(in_chunk, range(len(clusters.labels)), clusters.labels, *columns)
    rows, labels, _ = best_of(*map(np.concatenate, zip(*found, strict=True)))
    return dict(zip(labels.tolist(), rows.tolist(), strict=True))
