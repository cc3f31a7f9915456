"""Other libraries' solvers for a linear problem, each stopped as soon as it reaches a gap, or given up.

Conversions to the form that a peer likes best happen off the clock. LIBLINEAR is run from its own package
rather than as scikit-learn's `liblinear` solver, which would convert the data on the clock.
"""

import ctypes
import importlib
import re
import time
import timeit
import warnings
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import multiprocess
import numpy as np
import scipy.sparse

import glade
import glas
from bench import Bench, Contender, Timed
from bench.evaluator import LinearProblem, relative_gap
from bench.iterates import Solution, WatchedFit

ITERATIONS = sorted({round(1.15**power) for power in range(60)} | set(range(1, 13)))
MARGIN = 1.2  # a peer is given up this far past the lead that is to be shown
LEAST_PATIENCE = 0.3  # seconds
FORKED_FROM_VALUES = 10_000_000  # a fork's page faults would show in the time of a smaller problem
MODULES = {"scikit-learn": "sklearn.linear_model", "liblinear-official": "liblinear.liblinearutil"}
TOLERANCES = [30 * 0.5**power for power in range(24)]


class Peers:
    """The contest on one problem. `best` is a model so near the optimum that gaps are measured from it."""

    def __init__(self, problem: LinearProblem, best: Solution, gap: float) -> None:
        self.problem, self.best, self.gap = problem, best, gap
        self.optimum = problem.objective(best.coef, best.intercept)
        self.is_sparse = scipy.sparse.issparse(problem.features)
        self.inverse_penalty = 1 / (problem.l1 or problem.l2)
        self.patience = 0.0
        self._form: str | None = None
        self._data: Any = None

    def compare(
        self,
        bench: Bench,
        title: str,
        ours: Callable[[], Solution],
        peers: dict[str, Contender],
        lead: float,
        target: float | None = None,
    ) -> dict[str, Any]:
        """A peer is given up once it is clearly more than `lead` times slower than `ours`."""
        seconds = min(timeit.repeat(ours, number=1, repeat=bench.size(full=2, quick=1)))
        self.patience = min(max(MARGIN * lead * seconds, LEAST_PATIENCE), bench.patience)
        return bench.compare(
            title,
            {"glade": ours} | peers,
            score=self.score,
            accept=lambda found: found <= self.gap,
            score_name="gap",
            target=target,
            patience=self.patience,
        )

    def score(self, solution: Solution) -> float:
        objective = self.problem.objective(solution.coef, solution.intercept)
        if not solution.penalises_intercept:
            return relative_gap(objective, self.optimum)
        return relative_gap(objective + self._intercept_penalty(solution), self._penalised_optimum)

    @cached_property
    def _penalised_optimum(self) -> float:
        """With a penalised intercept. Our model's value is a ceiling, which errs in the peer's favour.

        Among many rows that error is far below the gap. Among few, the intercept is refitted as a feature.
        """
        problem, ceiling = self.problem, self.optimum + self._intercept_penalty(self.best)
        if problem.features.size > FORKED_FROM_VALUES:
            return ceiling
        trainer = glas.SVM if problem.loss == "hinge" else glas.Logistic
        fit = trainer(l1=problem.l1, l2=problem.l2, fit_intercept=False, tolerance=self.gap / 20)
        columns = {"features": problem.features, "one": np.ones(len(problem.y)), "label": problem.y}
        model = glade.run(fit, columns).value
        found = Solution(model.coef[:-1], model.coef[-1])
        return min(ceiling, problem.objective(found.coef, found.intercept) + self._intercept_penalty(found))

    def contenders(self, first: str = "", only: str = "") -> dict[str, Contender]:
        """The solvers that apply and whose names match `only`. Those named `first` lead, to cut others short.

        Each takes the features' own float type, but those that multiply out a Hessian also try float64.
        """
        problem, own = self.problem, self.problem.features.dtype.name
        is_narrow = problem.features.shape[1] <= 2000
        peers: dict[str, Contender] = {}
        if problem.loss != "hinge":
            for solver in ["saga"] if problem.l1 else ["lbfgs", "newton-cg", "sag", "saga"]:
                peers[f"scikit-learn {solver}"] = self._scikit_learn(solver, own)
            for form in dict.fromkeys([own, "float64"] * is_narrow):
                if not problem.l1:
                    peers[f"scikit-learn newton-cholesky {form}"] = self._scikit_learn(
                        "newton-cholesky", form
                    )
                if problem.loss == "logistic":
                    peers[f"glum {form}"] = self._ladder(self._glum, "glum", form)
        if problem.loss != "softmax":
            kinds = (
                {"dual": 3}
                if problem.loss == "hinge"
                else {"L1": 6}
                if problem.l1
                else {"dual": 7, "primal": 0}
            )
            for name, kind in kinds.items():
                solve = partial(self._forked, partial(self._liblinear, kind))
                peers[f"LIBLINEAR {name}"] = self._ladder(solve, "liblinear-official", "nodes", TOLERANCES)
            if not problem.l1:
                peers["Snap ML dual"] = self._ladder(partial(self._snap_ml, True), "snapml", "float32")
            if problem.loss != "hinge":
                peers["Snap ML primal"] = self._ladder(partial(self._snap_ml, False), "snapml", "columns")
        names = sorted((name for name in peers if re.search(only, name)), key=lambda name: first not in name)
        return {name: peers[name] for name in names}

    def _intercept_penalty(self, solution: Solution) -> float:
        size = float(np.abs(solution.intercept).max())
        return self.problem.l1 * size + self.problem.l2 / 2 * size**2

    def _ladder(
        self, solve: Callable[[Any], Any], needs: str, form: str, efforts: Any = ITERATIONS
    ) -> Contender:
        def run(effort: Any) -> Solution | Timed:
            with warnings.catch_warnings(action="ignore"):
                return solve(effort)

        def before() -> None:
            importlib.import_module(MODULES.get(needs, needs))
            self._convert(form)

        return Contender(run, needs, before=before, efforts=efforts)

    def _forked(self, solve: Callable[[Any], Solution], effort: Any) -> Solution | Timed:
        """For a solver on one core that cannot be stopped: it is timed in a fork, which can be ended."""
        if self.problem.features.size <= FORKED_FROM_VALUES:
            return solve(effort)
        ours, theirs = multiprocess.Pipe()

        def timed() -> None:
            began = time.perf_counter()
            solution = solve(effort)
            theirs.send(Timed(time.perf_counter() - began, solution))

        process, limit = multiprocess.get_context("fork").Process(target=timed), 1.5 * self.patience
        process.start()
        try:
            no_model = Solution(0 * self.best.coef, 0 * self.best.intercept)
            return ours.recv() if ours.poll(limit) else Timed(limit, no_model)
        finally:
            process.kill()
            process.join()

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

    def _scikit_learn(self, solver: str, form: str) -> Contender:
        def fit(iterations: int = 10_000) -> Solution:
            from sklearn.linear_model import LogisticRegression

            settings = {"C": self.inverse_penalty, "l1_ratio": float(self.problem.l1 > 0), "tol": 1e-14}
            model = LogisticRegression(solver=solver, max_iter=iterations, **settings)
            model.fit(self._data, self.problem.y)
            return Solution(model.coef_, model.intercept_)

        if solver.startswith("sag"):
            return self._ladder(partial(self._forked, fit), "scikit-learn", form)
        watched = WatchedFit(fit, lambda model: self.score(model) <= self.gap)

        def run(effort: str) -> Timed:
            timed = watched(self.patience)
            if watched.needed:
                self.patience = min(self.patience, 1.1 * timed.seconds)
            return timed

        return self._ladder(run, "scikit-learn", form, ["watched"])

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
        ctypes.CDLL(None).srand(1)  # it shuffles by C's generator, and a repeat must take the same path
        model = train(self._data, parameter(settings + ("" if is_dual else " -R")))
        weights = np.ctypeslib.as_array(model.w, (self._data.n,)) * model.label[0]
        return Solution(weights[:-1], weights[-1], is_dual)

    def _snap_ml(self, dual: bool, iterations: int) -> Solution:
        import snapml

        settings = {"regularizer": 1 / self.inverse_penalty, "fit_intercept": True, "max_iter": iterations}
        settings |= {"tol": 1e-12, "n_jobs": glade.usable_cores()}
        if self.problem.loss == "hinge":
            model = snapml.SupportVectorMachine(**settings)
        else:
            model = snapml.LogisticRegression(
                dual=dual, penalty="l1" if self.problem.l1 else "l2", **settings
            )
        model.fit(self._data, self.problem.y.astype(np.float32))
        return Solution(model.coef_, np.ravel(model.intercept_)[0], True)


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
