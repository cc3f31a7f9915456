"""From a table's columns to the numbers that a linear model sees."""

from glas.features.features import Features, Matrix
from glas.features.recipe import Recipe
from glas.features.target import Target

__all__ = ["Features", "Matrix", "Recipe", "Target"]
