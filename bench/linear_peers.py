"""Other libraries' solvers for a linear problem, each with a ladder of efforts at which it can be stopped.

Conversions to the form that a peer likes best happen off the clock. LIBLINEAR is run from its own package
rather than as scikit-learn's `liblinear` solver, which would convert the data on the clock.
"""

import ctypes
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import multiprocess
import numpy as np
import scipy.sparse

from bench import Contender, Timed
from bench.evaluator import LinearProblem
from glade import usable_cores

ITERATIONS = sorted({round(1.15**power) for power in range(60)} | set(range(1, 13)))
PATIENCE_SECONDS = 25
FORKED_FROM_VALUES = 10_000_000  # a fork's page faults would show in the time of a smaller problem
TOLERANCES = [30 * 0.5**power for power in range(24)]


@dataclass(frozen=True)
class Solution:
    coef: np.ndarray
    intercept: float
    penalises_intercept: bool = False  # then it solves a slightly different problem, and is scored on that


class Peers:
    def __init__(self, problem: LinearProblem) -> None:
        self.problem, self.is_sparse = problem, scipy.sparse.issparse(problem.features)
        self.inverse_penalty = 1 / (problem.l1 or problem.l2)
        self._form: str | None = None
        self._data: Any = None

    def contenders(self, first: str = "") -> dict[str, Contender]:
        """Every solver that applies. Those that match `first` lead, so that slower ladders end early."""
        problem, peers = self.problem, {}
        is_narrow = problem.features.shape[1] <= 2000
        if problem.loss == "logistic":
            solvers = (
                ["saga"]
                if problem.l1
                else ["lbfgs", "newton-cg", *["newton-cholesky"] * is_narrow, "sag", "saga"]
            )
            for solver in solvers:
                for form in ("float32", "float64")[: 1 if solver.startswith("sag") else 2]:
                    peers[f"scikit-learn {solver} {form}"] = self._peer(
                        self._scikit_learn, "scikit-learn", form, solver
                    )
            for form in ("float32", "float64") * is_narrow:
                peers[f"glum {form}"] = self._peer(self._glum, "glum", form)
        kinds = (
            {"dual": 3} if problem.loss == "hinge" else {"L1": 6} if problem.l1 else {"dual": 7, "primal": 0}
        )
        for name, kind in kinds.items():
            peers[f"LIBLINEAR {name}"] = self._peer(self._liblinear, "liblinear-official", "nodes", kind)
        for name in ["dual"] if problem.loss == "hinge" else ["primal"] if problem.l1 else ["dual", "primal"]:
            form = "float32" if name == "dual" else "columns"
            peers[f"Snap ML {name}"] = self._peer(self._snap_ml, "snapml", form, name == "dual")
        return dict(sorted(peers.items(), key=lambda peer: first not in peer[0]))

    def _peer(self, solve: Callable[..., Solution], needs: str, form: str, *settings: Any) -> Contender:
        def run(effort: float) -> Solution | Timed:
            if form == "nodes" and self.problem.features.size > FORKED_FROM_VALUES:
                return _within_patience(partial(solve, *settings, effort))
            with warnings.catch_warnings(action="ignore"):
                return solve(*settings, effort)

        efforts: Any = TOLERANCES if form == "nodes" else ITERATIONS
        return Contender(run, needs, before=partial(self._convert, form), efforts=efforts)

    def _convert(self, form: str) -> None:
        """Only one converted copy is held at a time."""
        if form != self._form:
            self._form, self._data, features = None, None, self.problem.features
            if form == "nodes":
                self._data = _liblinear_problem(features, self.problem.y)
            elif form == "columns":
                self._data = (
                    features.astype(np.float32).tocsc()
                    if self.is_sparse
                    else np.asfortranarray(features, np.float32)
                )
            else:
                self._data = features.astype(form, copy=False)
            self._form = form

    def _scikit_learn(self, solver: str, iterations: int) -> Solution:
        from sklearn.linear_model import LogisticRegression

        model = LogisticRegression(
            C=self.inverse_penalty,
            l1_ratio=float(self.problem.l1 > 0),
            solver=solver,
            max_iter=iterations,
            tol=1e-14,
        ).fit(self._data, self.problem.y)
        return Solution(model.coef_, model.intercept_[0])

    def _glum(self, iterations: int) -> Solution:
        from glum import GeneralizedLinearRegressor

        model = GeneralizedLinearRegressor(
            family="binomial",
            alpha=1 / self.inverse_penalty / len(self.problem.y),
            l1_ratio=float(self.problem.l1 > 0),
            max_iter=iterations,
            gradient_tol=1e-12,
        ).fit(self._data, (self.problem.y > 0).astype(self._data.dtype))
        return Solution(model.coef_, model.intercept_)

    def _liblinear(self, kind: int, tolerance: float) -> Solution:
        from liblinear.liblinearutil import parameter, train

        is_dual = kind in (3, 7)
        settings = (
            f"-q -s {kind} -c {self.inverse_penalty} -B 1 -e {tolerance if is_dual else tolerance / 100}"
        )
        model = train(self._data, parameter(settings + ("" if is_dual else " -R")))
        weights = np.ctypeslib.as_array(model.w, (self._data.n,)) * model.label[0]
        return Solution(weights[:-1], weights[-1], is_dual)

    def _snap_ml(self, dual: bool, iterations: int) -> Solution:
        import snapml

        settings = {"regularizer": 1 / self.inverse_penalty, "fit_intercept": True, "max_iter": iterations}
        settings |= {"tol": 1e-12, "n_jobs": usable_cores()}
        if self.problem.loss == "hinge":
            model = snapml.SupportVectorMachine(**settings)
        else:
            model = snapml.LogisticRegression(
                dual=dual, penalty="l1" if self.problem.l1 else "l2", **settings
            )
        model.fit(self._data, self.problem.y.astype(np.float32))
        return Solution(model.coef_, np.ravel(model.intercept_)[0], True)


def _within_patience(solve: Callable[[], Solution]) -> Timed:
    """LIBLINEAR takes no limit on its iterations, so it runs, and is timed, in a fork that can be ended."""
    ours, theirs = multiprocess.Pipe()

    def timed() -> None:
        began = time.perf_counter()
        solution = solve()
        theirs.send(Timed(time.perf_counter() - began, solution))

    process = multiprocess.get_context("fork").Process(target=timed)
    process.start()
    try:
        if not ours.poll(PATIENCE_SECONDS):
            raise TimeoutError(f"no answer within {PATIENCE_SECONDS} s")
        return ours.recv()
    finally:
        process.kill()
        process.join()


def _liblinear_problem(features: Any, y: np.ndarray) -> Any:
    """LIBLINEAR's own constructor takes minutes on a large dense matrix, so dense rows are laid out here."""
    from liblinear.liblinear import feature_node, problem

    if scipy.sparse.issparse(features):
        return problem(y.astype(float), features, bias=1)
    rows, width = features.shape
    nodes = np.empty((rows, width + 2), np.dtype(feature_node))
    nodes["index"] = [*range(1, width + 2), -1]
    nodes["value"][:, :width], nodes["value"][:, width] = features, 1
    addresses, labels = nodes.ctypes.data + nodes.strides[0] * np.arange(rows), y.astype(float)
    laid_out = problem.__new__(problem)
    laid_out.l, laid_out.n, laid_out.bias, laid_out.held = rows, width + 1, 1, (nodes, addresses, labels)
    laid_out.y = labels.ctypes.data_as(ctypes.POINTER(ctypes.c_double))
    laid_out.x = addresses.ctypes.data_as(ctypes.POINTER(ctypes.POINTER(feature_node)))
    return laid_out
