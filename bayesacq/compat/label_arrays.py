"""Two functions that took labels as rows and a confusion, and now take `Candidates`."""

import numpy as np

from bayesacq.beliefs.belief import Belief
from bayesacq.beliefs.fantasy import AnswerRefits, refits_by_answer
from bayesacq.criteria.criterion import Gains
from bayesacq.criteria.label_runs import run_of_labels
from bayesacq.criteria.target_risk import TargetRisk
from bayesacq.data.candidates import Candidates, Offer


def label_run(
    risk: TargetRisk, rows: np.ndarray, confusion: np.ndarray, length: int, rng: np.random.Generator
) -> tuple[np.ndarray, Gains]:
    return run_of_labels(risk, _labels(risk.fit, rows, confusion), length, rng)


def answer_refits(
    belief: Belief, rows: np.ndarray, confusion: np.ndarray, rng: np.random.Generator
) -> AnswerRefits:
    return refits_by_answer(belief, _labels(belief, rows, confusion), rng)


def _labels(belief: Belief, rows: np.ndarray, confusion: np.ndarray) -> Candidates:
    no_gaps = np.zeros((len(rows), len(belief.table.features)), bool)
    return Candidates((Offer("label", None, confusion),), np.zeros(len(rows), int), rows, no_gaps)
