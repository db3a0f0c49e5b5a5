"""Turns source columns into points, by a recipe that is fitted once and can be stored."""

from dbcluster.core.prepare.exclusions import Exclusions
from dbcluster.core.prepare.preparing import Prepared, prepare, prepare_as_before
from dbcluster.core.prepare.recipe import Feature, Recipe

__all__ = ["Exclusions", "Feature", "Prepared", "Recipe", "prepare", "prepare_as_before"]
