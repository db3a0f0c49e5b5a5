"""Latitudes and longitudes, where 179.9 and -179.9 are neighbours, as are 359.9 and 0.1."""

import numpy as np

from dbcluster.core.data.arrays import Floats


def unit_vectors(latitudes: Floats, longitudes: Floats) -> Floats:
    """(rows, 3), from degrees."""
    north, east = np.radians(latitudes), np.radians(longitudes)
    ring = np.cos(north)
    return np.stack([ring * np.cos(east), ring * np.sin(east), np.sin(north)], axis=1)


def to_degrees(vectors: Floats) -> Floats:
    """The latitudes, then the longitudes, in which the vectors point."""
    x, y, z = vectors.T
    return np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])


def unwrapped(longitudes: Floats, centres: Floats | float) -> Floats:
    """The same meridians, each moved by whole turns to within 180 degrees of its centre."""
    return longitudes + 360 * np.round((centres - longitudes) / 360)


def continuous(longitudes: Floats) -> Floats:
    """The same meridians, numbered so that the jump of 360 degrees falls where there are no rows.

    They stay as they are unless that makes their range much narrower.
    """
    ascending = np.sort(longitudes[np.isfinite(longitudes)] % 360)
    if not len(ascending):
        return longitudes
    gaps = np.diff(ascending, append=ascending[0] + 360)
    if np.nanmax(longitudes) - np.nanmin(longitudes) < 360 - gaps.max() + 45:
        return longitudes
    opposite = ascending[gaps.argmax()] + gaps.max() / 2 + 180
    return unwrapped(longitudes, (opposite + 90) % 360 - 90)
