"""A short report on whether to trust a study's recommendation.

A check is a function from a `Study` to `Verdict`s, and `CHECKS` lists them in the report's order.
"""

import shutil
import textwrap
from dataclasses import dataclass

import pandas as pd

from bayesacq.analysis.diagnostics import agreement, annotators, gaps, inference, labels, ranking
from bayesacq.inference.checks import Verdict
from bayesacq.progress import tracked
from bayesacq.study.study import Study

CHECKS = (
    ranking.members,
    inference.approximation,
    labels.against_labels,
    labels.bounds,
    agreement.agreement,
    gaps.mixture,
    ranking.reweighting,
    ranking.top_pick,
    gaps.missingness,
    gaps.choice,
    annotators.annotators,
)
STATUS = {False: "ok", True: "warning", None: "unknown"}


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """Prints as text and displays as a table.

    Attributes
    ----------
    frame : DataFrame
        By check: `status` ("ok", "warning" or "unknown"), `finding`, and `advice` on a warning.
    """

    frame: pd.DataFrame

    @property
    def warnings(self) -> list[str]:
        """The checks that failed."""
        return list(self.frame.index[self.frame["status"] == "warning"])

    def __repr__(self) -> str:
        width = min(shutil.get_terminal_size((100, 0)).columns, 100)
        return "\n".join(
            textwrap.fill(
                f"{finding} {advice}".strip(),
                width,
                initial_indent=f"{status:8}{check:15}",
                subsequent_indent=" " * (23 if width >= 60 else 2),
            )
            for check, status, finding, advice in self.frame.itertuples()
        )

    def _repr_html_(self) -> str:
        with pd.option_context("display.max_colwidth", None):
            return str(self.frame.to_html(justify="left"))


def diagnose(study: Study) -> Report:
    """Check the inference, the model, the ranking and the gaps. Each warning says what to do.

    `calibration` and `promises` hold each label against the prediction from before it arrived.
    `signal` warns if the features tell nothing. `agreement` shows how far the views agree, and
    whether the labels bear that out. Of an average, it shows the weights, and checks the
    members that carry most. A table with annotators has their stated errors checked against the
    true labels, and is told whose accuracy the data cannot yet tell. With censored labels,
    `bounds` warns if the loss turns on what lies beyond all of them.

    Examples
    --------
    >>> ba.diagnose(study).frame.loc["approximation", "status"]
    'ok'
    """
    by_check = tracked("Checking", lambda check: list(check(study)), CHECKS)
    rows = [_row(verdict) for verdicts in by_check for verdict in verdicts]
    frame = pd.DataFrame(rows, columns=["check", "status", "finding", "advice"])
    return Report(frame.set_index("check"))


def _row(verdict: Verdict) -> tuple[str, str, str, str]:
    failed = None if verdict.failed is None else bool(verdict.failed)
    return verdict.check, STATUS[failed], verdict.text, verdict.advice if failed else ""
