"""A stored version, ready to label rows."""

from collections.abc import Sequence

import numpy as np

from dbcluster.core.arrays import Labels
from dbcluster.core.clustering import NOISE
from dbcluster.core.columns import Column
from dbcluster.core.models.scoring import Anchors, distances_to_centres, label_by
from dbcluster.core.prepare import Feature, Recipe
from dbcluster.core.prepare.exclusions import missing_rows
from dbcluster.core.prepare.transform import apply_recipe
from dbcluster.core.space import Space
from dbcluster.db.stored import StoredVersion
from dbcluster.errors import InputError


class FrozenModel:
    """Its labels are the version's cluster numbers less one."""

    def __init__(self, stored: StoredVersion) -> None:
        options = stored.run["options"]
        features = [
            Feature(
                *(row[name] for name in ("name", "kind", "categories", "log", "weight")),
                *(np.array(row[name], np.float64) for name in ("fill", "center", "spread")),
            )
            for row in stored.features
        ]
        self.stored = stored
        self.recipe = Recipe(features, options["distance"], options["missing"])
        centres = [row["scaled_centre"] or [] for row in stored.clusters]
        self.centres = np.array(centres or [[]], np.float64)
        self.reaches = np.array([row["reach"] for row in stored.clusters], np.float64)
        self._anchors = Anchors(
            stored.anchors[:, 1:].copy(),
            stored.anchors[:, 0].astype(np.int32) - 1,
            eps=options["eps"],
        )

    def label(self, space: Space) -> Labels:
        return label_by(self._anchors, space, self.stored.run["algorithm"] in ("kmeans", "som"))

    def place(self, columns: Sequence[Column], n_rows: int) -> Labels:
        """Labels for another fit's rows; NOISE where they lack a feature or lie out of reach."""
        labels = np.full(n_rows, NOISE, np.int32)
        given = {(column.name, _family(column.kind)): column for column in columns}
        wanted = [(feature.name, _family(feature.kind)) for feature in self.recipe.features]
        if not wanted or not given.keys() >= set(wanted) or not self.stored.clusters:
            return labels
        try:
            space = apply_recipe([given[each] for each in wanted], self.recipe)
        except InputError:  # such as vectors of another length
            return labels
        usable = ~missing_rows(space.points) | (self.recipe.missing == "pairwise")
        if usable.any():
            space = space.take(usable)
            found = self.label(space)
            far = distances_to_centres(space, found, self.centres) > self.reaches[found]
            labels[usable] = np.where(far, NOISE, found)
        return labels


def _family(kind: str) -> str:
    return kind if kind in ("category", "vector") else "number"
