"""The GLA that trains a CRF."""

import logging
from collections.abc import Generator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np

import glade
from glas.descent.fit import Fit, Report
from glas.descent.trainer import Trainer
from glas.models.crf.attributes import (
    COUNTS,
    NAMES,
    Attributes,
    ListedAttributes,
    TemplateAttributes,
    words_of,
)
from glas.models.crf.chain import Chain
from glas.models.crf.labels import LabelReader
from glas.models.crf.model import CRFModel
from glas.models.crf.objective import ChainObjective
from glas.models.crf.survey import Survey
from glas.models.crf.tagging import Scheme
from glas.models.crf.template import parse_template, template_text
from glas.models.objective import Objective
from glas.models.swept import refuse_oversized, require_penalty

log = logging.getLogger("glade")

MOST_LABELS = 1024
SGD_TOLERANCE = 0.25


@dataclass(kw_only=True)
class CRF(Trainer):
    """A linear-chain conditional random field, which gives each token of a sentence a label."""

    template: Annotated[
        str | Path | None, "a CRF++-style template file, or its text; by default windows of words and tags"
    ] = None
    l2: Annotated[float, "the penalty is l2 / 2 times the sum of the squared weights"] = 1.0
    label: Annotated[str, "the column that lists each sentence's labels"] = "label"
    min_count: Annotated[
        int | None, "leave out attributes that occur fewer times; by default 1, or 2 past 100,000 attributes"
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_count("min_count", None)
        require_penalty(self.l2)

    def minimise(
        self,
        objective: Objective,
        run: Any,
        start: np.ndarray | None = None,
        report: Report = lambda fit, **record: None,
        resumable: bool = False,
    ) -> Generator[glade.Pass, Any, Fit]:
        """Tagging levels off long before the objective does, so SGD is enough without a `tolerance`."""
        if self.method == "auto":
            # The more workers' models are averaged, the less each pass gains.
            dilution = max(run.workers / 2, 1) if self.parallel == "merge" else 1
            sgd = replace(self, method="sgd", tolerance=SGD_TOLERANCE / dilution)
            fit = yield from sgd.minimise(
                objective, run.branch("sgd", lambda answer: answer), start, report, resumable
            )
            if self.tolerance is None:
                return fit
            start = fit.weights.astype(np.float64)
        return (yield from super().minimise(objective, run, start, report, resumable))

    def surveyed(self, run: Any) -> Generator[glade.Pass, Any, ChainObjective]:
        """The objective, whose attributes take a pass to find."""
        self._data_options = run.table.read_options
        labels = sorted(words_of(run.table, self.label))
        if not 2 <= len(labels) <= MOST_LABELS:
            raise glade.InputError(
                f"a CRF needs from 2 to {MOST_LABELS:,} labels, and column {self.label!r} has {len(labels):,}"
            )
        attributes, reader = self._attributes(run.table), LabelReader(run.table, self.label, labels)
        survey = Survey(attributes, reader, len(labels))
        tally = survey.tally((yield glade.Pass(survey)).state, self.min_count)
        if not len(keys := tally.keys):
            raise glade.InputError(f"no attribute occurs min_count = {self.min_count or 1} times")
        refuse_oversized(len(keys) * len(labels), run.memory, "raise min_count, or shorten the template")
        log.info("%s attributes, %s labels", f"{len(keys):,}", len(labels))
        chain = Chain(attributes, keys, labels, Scheme(labels).allowed(seen=tally.transitions > 0))
        is_whole = tally.transitions[-1].sum() == run.table.rows
        return ChainObjective(chain, reader, self.l2, tally, is_whole)

    def model(self, objective: ChainObjective, fit: Fit) -> CRFModel:
        model = CRFModel(objective.chain, fit.weights, self.label, self.l2)
        model.objective, model.converged, model.reason = fit.objective, fit.converged, fit.reason
        model.data_options = self._data_options
        return model

    def _attributes(self, table: glade.Table) -> Attributes:
        if COUNTS in table and NAMES in table:
            if self.template is not None:
                raise glade.InputError("a template has nothing to read in a table of feature dicts")
            return ListedAttributes(words_of(table, NAMES))
        sequences = [name for name in table.columns if name != self.label and table[name].type == "sequence"]
        columns = [name for name in sequences if table[name].items.type == "text"]
        if not columns:
            raise glade.InputError(f"besides {self.label!r}, a CRF needs a column with each sentence's words")
        return TemplateAttributes.of(
            parse_template(template_text(self.template, len(columns)), columns), table
        )
