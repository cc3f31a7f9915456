"""Choosing a linear model's penalty by its loss on rows that it was not trained on."""

from glas.selection.folds import MOST_FOLDS
from glas.selection.search import Search

__all__ = ["MOST_FOLDS", "Search"]
