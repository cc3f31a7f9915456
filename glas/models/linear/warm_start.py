"""An earlier model as the starting point for a new one."""

import numpy as np

import glade
from glas.features.recipe import Encoding

from .model import LinearModel
from .problem import Problem, Solution


def carried_over(model: glade.Model, problem: Problem) -> Solution:
    """Columns, categories and classes are matched by name. Those that `model` lacks start at zero."""
    if not isinstance(model, LinearModel):
        raise glade.InputError(f"warm_start needs a linear model, not a {model.kind} model")
    recipe, classes = problem.features.recipe, problem.target.classes
    earlier = np.atleast_2d(model.coef)
    coef = np.zeros((len(earlier), recipe.width))
    known = {
        e.column: (e, start) for e, start in zip(model.recipe.encodings, model.recipe.starts, strict=False)
    }
    for encoding, start in zip(recipe.encodings, recipe.starts, strict=False):
        if encoding.column in known:
            old, old_start = known[encoding.column]
            slots = _earlier_slots(encoding, old)
            kept = np.flatnonzero((slots >= 0) & (slots < old.width))
            coef[:, start + kept] = earlier[:, old_start + slots[kept]]
    intercept = np.atleast_1d(model.intercept)
    if classes == model.classes:
        return Solution(coef, intercept)
    if classes and classes[::-1] == model.classes and problem.outputs == 1:
        return Solution(-coef, -intercept)
    if classes and model.classes and min(len(classes), len(model.classes)) > 2:
        matches = np.array([[new == old for old in model.classes] for new in classes])
        if matches.any():
            return Solution(matches @ coef, matches @ intercept)
    raise glade.InputError(
        f"warm_start's model predicts {model.classes or 'a number'}, "
        f"but this one predicts {classes or 'a number'}"
    )


def _earlier_slots(new: Encoding, old: Encoding) -> np.ndarray:
    if new.kind != old.kind or (new.kind == "hashed" and new.width != old.width):
        return np.full(new.width, -1)
    if new.kind == "category":
        return old.slots(new.categories())[:-1]
    return np.arange(new.width) + old.index_move(new.index_base)
