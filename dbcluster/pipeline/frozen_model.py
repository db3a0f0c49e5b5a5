"""A stored version, ready to label rows."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from dbcluster.algorithms import ALGORITHMS
from dbcluster.core.algorithms.labellers import Labeller
from dbcluster.core.data.arrays import NOISE, Floats, Labels
from dbcluster.core.data.columns import Column
from dbcluster.core.geometry.centres import distances_to_centres
from dbcluster.core.models.outliers import find_outliers
from dbcluster.core.prepare import Feature
from dbcluster.core.prepare.exclusions import missing_rows
from dbcluster.core.prepare.transform import apply_recipe
from dbcluster.db.results.stored import StoredVersion
from dbcluster.errors import InputError
from dbcluster.pipeline.stored_recipe import load_recipe

_LEAST_ISOLATION = 0.5  # of a centre's lead over its neighbour, the share that must remain


class FrozenModel:
    """Its labels are the version's cluster numbers less one."""

    def __init__(self, stored: StoredVersion) -> None:
        self.stored = stored
        self.recipe = load_recipe(stored.recipe)
        self.reaches = np.array([row["reach"] for row in stored.clusters], np.float64)
        ALGORITHMS[stored.run["algorithm"]].load()  # which defines its labeller
        self.labeller = Labeller.restore(
            stored.anchors[:, 1:].copy(),
            stored.anchors[:, 0].astype(np.int32) - 1,
            **stored.run["labeller"],
        )
        # forget() leaves no centre for a cluster of one row.
        unknown = [np.nan] * self.labeller.n_dimensions
        centres = [row["scaled_centre"] or unknown for row in stored.clusters]
        self.centres = np.array(centres or [unknown], np.float64)

    def place(self, columns: Sequence[Column], n_rows: int) -> Labels | None:
        """Labels for another fit's rows, by the features that it shares with this one.

        NOISE where a row lacks one, lies out of reach, or falls to a cluster that those features
        don't tell from its neighbours. None if they can place no row.
        """
        given = {self._signature(column): column for column in columns}
        is_shared = [self._signature(feature) in given for feature in self.recipe.features]
        needs_all = self.recipe.mixes_features
        if not (all if needs_all else any)(is_shared) or not len(self.labeller.anchors):
            return None
        dimensions = slice(None) if needs_all else np.repeat(is_shared, self.recipe.widths())
        recipe = self.recipe if needs_all else self.recipe.of_only(is_shared)
        try:
            space = apply_recipe([given[self._signature(each)] for each in recipe.features], recipe)
        except InputError:  # such as vectors of another length
            return None
        usable = ~missing_rows(space.points) | (
            recipe.distance == "gower" and recipe.missing != "skip"
        )
        centres = self.centres[:, dimensions].copy()
        is_distinct = _isolation(centres) >= _LEAST_ISOLATION * _isolation(self.centres)
        if not usable.any() or not is_distinct.any():
            return None

        space = space.take(usable)
        found = self.labeller.on_dimensions(dimensions).label(space)
        is_far = find_outliers(found, distances_to_centres(space, found, centres), self.reaches)
        labels = np.full(n_rows, NOISE, np.int32)
        labels[usable] = np.where(is_far | ~is_distinct[found], NOISE, found)
        return labels

    def _signature(self, feature: Column | Feature) -> tuple[str, str]:
        """The same for two features that can be compared."""
        return feature.name, self.stored.families[feature.kind]


def _isolation(centres: Floats) -> Floats:
    """From each centre to the nearest other."""
    known = np.nan_to_num(centres)
    return KDTree(known).query(known, k=2)[0][:, 1]
