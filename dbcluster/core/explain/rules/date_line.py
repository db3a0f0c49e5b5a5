"""Rules for clusters that lie across the meridian at which the source's longitudes jump.

Such a cluster is searched on longitudes that are numbered to jump on the far side of the globe.
Its interval then becomes two in the source's numbering: `lon >= 170 OR lon <= -170`.
"""

import math

import numpy as np

from dbcluster.core.data.arrays import Ints
from dbcluster.core.explain.rules.predicates import Predicates
from dbcluster.core.explain.rules.round_thresholds import as_written, just_inside, round_number
from dbcluster.core.explain.weighted_sample import WeightedSample, sorted_sample
from dbcluster.core.geometry.globe import unwrapped

# The sample's columns: then come the longitudes from -180 to 180, and from 0 to 360.
_LATITUDE, _LONGITUDE = 0, 1
_MARGIN = 10  # degrees beyond the cluster, at most, for an end that no other row calls for


def with_other_numberings(sample: WeightedSample) -> tuple[WeightedSample, Ints]:
    """Adds the two columns. Each cluster is to search the one in which it is narrowest."""
    longitudes = sample.values[_LONGITUDE]
    values = np.vstack([sample.values, unwrapped(longitudes, 0), longitudes % 360])
    starts = sample.starts[:-2]
    own = values[_LONGITUDE:, : sample.starts[-2]]
    widths = np.maximum.reduceat(own, starts, axis=1) - np.minimum.reduceat(own, starts, axis=1)
    best = _LONGITUDE + np.where(widths[0] <= 180, 0, widths.round(6).argmin(axis=0))
    candidates = np.stack([np.full_like(best, _LATITUDE), best], axis=1)
    return sorted_sample(values, np.zeros(4, np.int64), sample.weights, sample.starts), candidates


def to_source_numbering(predicates: Predicates, sample: WeightedSample) -> None:
    least, most = sample.ascending[_LONGITUDE, [0, -1]].tolist()
    for label, t in np.argwhere(predicates.columns > _LONGITUDE).tolist():
        own = sample.values[predicates.columns[label, t]]
        own = own[sample.starts[label] : sample.starts[label + 1]]
        low, high = predicates.intervals[label, t, 0].tolist()
        if math.isinf(low):
            low = round_number(own.min() - _MARGIN, own.min())
        if math.isinf(high):
            high = round_number(own.max(), own.max() + _MARGIN)
        high = min(high, low + 359)

        copies = [(_moved(low, 0, turn), _moved(high, 1, turn)) for turn in (-720, -360, 0, 360)]
        copies = [(start, end) for start, end in copies if start <= most and end >= least]
        predicates.columns[label, t], predicates.intervals[label, t] = _LONGITUDE, np.nan
        for s, (start, end) in enumerate(copies):
            # An end past the source's own numbering says nothing.
            is_first = start < (-360 if least < -180 else -180 if least < 0 else 0)
            is_last = end > (360 if most > 180 else 180)
            ends = -math.inf if is_first else start, math.inf if is_last else end
            predicates.intervals[label, t, s] = ends


def _moved(end: float, side: int, degrees: int) -> float:
    value, is_strict = as_written(end, side)
    value = round(value + degrees, 9)
    return just_inside(value, side) if is_strict else value
