"""The smallest case: it checks the harness itself, and is the pattern for new cases."""

from typing import Any

import data_gen
import glade
import glas
from bench import Bench, Contender, case
from bench.evaluator import LinearProblem, relative_gap


@case
def tiny(bench: Bench) -> None:
    """Logistic regression on a small generated table, to a gap of 1e-4."""
    data = data_gen.Classify(rows=bench.size(full=50_000, quick=2_000), width=20).in_memory()
    problem = LinearProblem(data["features"], data["label"])

    def ours() -> tuple[Any, Any]:
        model = glade.run(glas.Logistic(tolerance=1e-4), data).value
        return model.coef, model.intercept

    def scikit_learn(iterations: int) -> tuple[Any, Any]:
        from sklearn.linear_model import LogisticRegression

        model = LogisticRegression(max_iter=iterations, tol=1e-12).fit(data["features"], data["label"])
        return model.coef_, model.intercept_

    optimum = problem.optimum()
    bench.compare(
        f"generated, {len(problem.y):,} x 20",
        {"glade": ours, "scikit-learn lbfgs": Contender(scikit_learn, "scikit-learn", efforts=range(1, 50))},
        score=lambda model: relative_gap(problem.objective(*model), optimum),
        accept=lambda gap: gap <= 1e-4,
        score_name="gap",
    )
