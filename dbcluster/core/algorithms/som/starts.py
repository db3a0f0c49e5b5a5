"""A map's first weights."""

import numpy as np

from dbcluster.core.algorithms.som.lattice import Lattice
from dbcluster.core.data.arrays import Floats
from dbcluster.core.data.sampling import sample_rows
from dbcluster.core.geometry.axes import leading_subspace

_PCA_ROWS = 2_000
_SUBSPACE_SIZE = 12
_REACH = 1.5  # standard deviations from the map's middle to its edge


def random_weights(
    points: Floats, origin: Floats, lattice: Lattice, rng: np.random.Generator
) -> Floats:
    """Random rows, measured from `origin`."""
    n_units = len(lattice.positions)
    return points[rng.choice(len(points), n_units, replace=n_units > len(points))] - origin


def pca_weights(
    points: Floats, origin: Floats, lattice: Lattice, rng: np.random.Generator
) -> Floats:
    """A flat sheet through the mean, its longest side along the first principal component."""
    sample = points[sample_rows(len(points), _PCA_ROWS, rng)] - origin
    mean = sample.mean(axis=0)
    components = _components(sample - mean, rng)[:3]
    coordinates = lattice.coordinates
    halves = coordinates.max(axis=0) / 2
    axes = np.argsort(-halves, kind="stable")[: len(components)]
    spread = (coordinates - halves) / np.where(halves > 0, halves, 1.0)
    return mean + _REACH * spread[:, axes] @ components


def _components(centred: Floats, rng: np.random.Generator) -> Floats:
    """The leading principal directions, each as long as its standard deviation."""
    basis = leading_subspace(centred, _SUBSPACE_SIZE, rng)
    _, lengths, turns = np.linalg.svd(centred @ basis, full_matrices=False)
    directions = turns @ basis.T
    signs = np.sign(directions[np.arange(len(directions)), np.abs(directions).argmax(axis=1)])
    return directions * (signs * lengths / np.sqrt(len(centred)))[:, None]
