"""From a table's columns to the numbers that a linear model sees."""

from glas.features.conform import conformed
from glas.features.features import Features
from glas.features.labels import Labels
from glas.features.packer import Matrix
from glas.features.recipe import Recipe, default_features
from glas.features.target import Target

__all__ = ["Features", "Labels", "Matrix", "Recipe", "Target", "conformed", "default_features"]
