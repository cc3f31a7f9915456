"""The losses of linear models, each written once for both numbers and vectors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import glade
from glas import simd


@glade.jit(inline=True)
def _logistic(score: Any, label: Any, smoothing: Any) -> tuple[Any, Any, Any]:
    margin = label * score
    odds = simd.exp(-abs(margin))
    likelier = 1 / (1 + odds)
    rarer = odds * likelier
    value = simd.maximum(-margin, 0) + simd.log1p_unit(odds)
    return value, -label * simd.select(margin > 0, rarer, likelier), rarer * likelier


@glade.jit(inline=True)
def _squared(score: Any, label: Any, smoothing: Any) -> tuple[Any, Any, Any]:
    residual = score - label
    return residual * residual / 2, residual, 0 * label + 1


@glade.jit(inline=True)
def _hinge(score: Any, label: Any, smoothing: Any) -> tuple[Any, Any, Any]:
    # The hinge is (u + |u|) / 2. With sqrt(u^2 + smoothing^2) for |u| it is curved everywhere, so Newton
    # steps can see rows that have not reached the corner yet.
    shortfall = 1 - label * score
    radius = simd.maximum(simd.sqrt(shortfall * shortfall + smoothing * smoothing), 1e-18)
    rounding = smoothing * smoothing / (2 * (radius + abs(shortfall)))
    value = simd.maximum(shortfall, 0) + rounding
    inverse = 1 / radius
    sharpness = smoothing * inverse
    return value, -label * value * inverse, sharpness * sharpness * inverse / 2


@glade.jit(inline=True)
def _hinge_corner(score: Any, label: Any, slope: Any) -> tuple[Any, Any]:
    shortfall = 1 - label * score
    value = simd.maximum(shortfall, 0)
    return value, value + label * slope * shortfall


@dataclass(frozen=True)
class Loss:
    """A convex loss of one row's score, as compiled functions that accept numbers or `glas.simd` vectors.

    `terms(score, label, smoothing)` gives the loss and its first two derivatives by the score. Class labels
    are +1 and -1. A loss with a corner rounds it off over the width `smoothing`, where zero gives the true
    loss and a subgradient, and has `corner(score, label, slope)`. That gives the true loss, and its height
    above its tangent of that slope, which is the row's share of the duality gap.
    """

    name: str
    terms: Callable[..., Any]
    curvature: float  # the greatest second derivative, at a smoothing of one
    cost: float  # rough CPU cycles for a row
    corner: Callable[..., Any] | None = None

    def __reduce_ex__(self, protocol: Any) -> Any:
        # Ours travel by name, so that a worker finds the kernels that it has already loaded.
        return self.name.upper() if LOSSES.get(self.name) is self else super().__reduce_ex__(protocol)


LOGISTIC = Loss("logistic", _logistic, curvature=0.25, cost=4)
HINGE = Loss("hinge", _hinge, curvature=0.5, cost=3, corner=_hinge_corner)
SQUARED = Loss("squared", _squared, curvature=1.0, cost=1)
LOSSES = {loss.name: loss for loss in (LOGISTIC, HINGE, SQUARED)}
