"""A recipe as rows of the tables `features` and `steps`, and back."""

from collections import defaultdict

import numpy as np

from dbcluster.core.prepare import Feature, Recipe
from dbcluster.core.prepare.steps import STEPS, Step
from dbcluster.db.results.copy import Rows, array_text, json_text
from dbcluster.db.results.stored import StoredRecipe

_FEATURE_COLUMNS = ("name", "kind", "width", "categories", "weight")


def recipe_tables(recipe: Recipe) -> dict[str, Rows]:
    features = list(enumerate(recipe.features, start=1))
    steps = [(number, step) for number, feature in features for step in feature.steps]
    return {
        "features": [
            {name: getattr(feature, name) for name in _FEATURE_COLUMNS}
            | {"position": number, "dimensions": feature.dimensions, "bounds": list(feature.bounds)}
            | {"spellings": feature.spellings and json_text(feature.spellings)}
            for number, feature in features
        ],
        "steps": [
            {"position": i, "feature": number, "step": step.name}
            | {"numbers": array_text(step.numbers.tolist())}  # here, so that groups share the work
            for i, (number, step) in enumerate(steps + [(None, s) for s in recipe.row_steps], 1)
        ],
    }


def load_recipe(stored: StoredRecipe) -> Recipe:
    steps: defaultdict[int | None, list[Step]] = defaultdict(list)
    for row in stored.steps:
        numbers = np.array(row["numbers"], np.float64, ndmin=2)
        steps[row["feature"]].append(STEPS[row["step"]](numbers))
    features = [
        Feature(
            **{name: row[name] for name in _FEATURE_COLUMNS},
            steps=steps[row["position"]],
            spellings=row["spellings"],
            bounds=tuple(row["bounds"]),
        )
        for row in stored.features
    ]
    return Recipe(features, stored.options["distance"], stored.options["missing"], steps[None])
