"""What a recipe does to a feature, in plain words, for the view `run_columns`."""

from dbcluster.core.data.columns import Column
from dbcluster.core.prepare.cautions import code_text, listed
from dbcluster.core.prepare.recipe import NO_BOUNDS, Feature, Recipe
from dbcluster.core.prepare.steps import Fill, Log, Project, Scale


def repairs_in_words(column: Column) -> list[str]:
    words = []
    if column.codes:
        words.append(
            f"{listed([code_text(column, code) for code in column.codes])} taken as missing"
        )
    if "" in column.spellings:
        words.append("empty text taken as missing")
    if any(column.spellings):
        words.append("spellings merged")
    return words


def steps_in_words(feature: Feature, recipe: Recipe) -> list[str]:
    if feature.weight == 0:
        return ["no weight"]
    words = []
    if feature.step(Fill):
        words.append("gaps filled")
    if feature.step(Log):
        words.append("log")
    if feature.bounds != NO_BOUNDS:
        words.append("far values set aside")
    if feature.step(Scale):
        words.append("scaled")
    if feature.kind == "category":
        words.append(f"{len(feature.categories)} categories")
    if feature.weight != 1:
        words.append(f"weight {feature.weight:g}")
    if recipe.distance == "haversine":
        words.append("on the globe")
    for step in recipe.row_steps:
        if isinstance(step, Project):
            words.append(f"reduced to {len(step.numbers) - 1} principal components")
    return words or ["as it is"]
