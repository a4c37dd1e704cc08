"""Information about the weights, from posterior precisions (Krishnapuram and others)."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import ClassVar, cast

import numpy as np

from bayesacq.arguments import read_amount
from bayesacq.beliefs.belief import Belief
from bayesacq.criteria.criterion import Criterion, Gains, refuse_numbers
from bayesacq.criteria.paper_updates import PaperUpdates
from bayesacq.criteria.precision_updates import FisherUpdates, Update, Updates
from bayesacq.data.candidates import Candidates
from bayesacq.data.table import Table
from bayesacq.inference.posterior import Inference
from bayesacq.models.cotraining.model import CoTraining
from bayesacq.models.declared import DeclaredModel
from bayesacq.models.fit import Fit
from bayesacq.models.model import Model
from bayesacq.parallel import blocks, serial_blas

BLOCK = 20_000  # rows times weights


@dataclass(frozen=True)
class InformationGain(Criterion):
    """Half the rise in the log determinant of the posterior precision, in nats.

    It learns weights, not predictions. Labels and the features of labelled rows score under every
    model with weights. The features of other rows score under `CoTraining` only, by what they
    would teach if the views were independent given the class. Of an `Average`, it reads the
    heaviest member if that is a `CoTraining`, and otherwise the first.

    Parameters
    ----------
    threshold : float
        Stop when no purchase gains more than this.
    plug_in : bool
        Put a missing view's conditional mean in place of the mixture's closed-form moments, as
        the paper does when complete rows are few. It is for `CoTraining(basis="linear")`.

    Examples
    --------
    >>> study.variant(criterion=ba.InformationGain()).ask().kind
    'label'
    """

    threshold: float = 0.0
    plug_in: bool = False

    unit: ClassVar[str] = "nats"

    def __post_init__(self) -> None:
        read_amount(self.threshold, "`threshold`")

    def check(
        self, table: Table, classifier: Model, inference: Inference, kinds: tuple[str, ...]
    ) -> None:
        refuse_numbers(self, table)
        if not isinstance(classifier.first_member, DeclaredModel):
            raise ValueError(
                "InformationGain needs a model with weights, such as MarginalLogistic(). For "
                f"{classifier.name}, use PredictiveInformation()."
            )

    def unused_settings(
        self, classifier: Model, kinds: Collection[str], table: Table
    ) -> Iterator[str]:
        """Warnings, if the criterion or its `plug_in` can have no effect in this study."""
        cotrains = any(isinstance(model, CoTraining) for model in classifier.members.values())
        is_complete = not table.gaps(table.features)[table.settled].any()
        if is_complete and "label" not in kinds and not cotrains:
            yield (
                "InformationGain has nothing to value: no labelled row has a gap, and those of "
                "other rows count only under CoTraining(). Use that, or PredictiveInformation()."
            )
        has_paper_model = any(map(_as_in_paper, classifier.members.values()))
        if self.plug_in and not (has_paper_model and set(kinds) - {"label"}):
            yield (
                "InformationGain makes no use of `plug_in`, which is for views under "
                'CoTraining(basis="linear").'
            )

    def score(self, fit: Belief, candidates: Candidates, rng: np.random.Generator) -> Gains:
        member, gain = _scored_member(fit.of_labels), np.zeros(len(candidates))
        with serial_blas():
            size, paper = BLOCK // len(member.gaussian.root), _as_in_paper(member.fitter.classifier)
            updates: Updates = (
                PaperUpdates(member, paper, self.plug_in) if paper else FisherUpdates(member)
            )
            for offer, index in candidates.by_offer():
                for at in (index[block] for block in blocks(len(index), size)):
                    if offer.kind == "label":
                        gain[at] = updates.label(candidates.row[at], fit.confusion(offer)).gain()
                    elif offer.kind == "deployment":
                        gain[at] = [_gain_of_all(updates, *candidates.extent(a), size) for a in at]
                    else:
                        gain[at] = updates.features(candidates.row[at], candidates.gaps[at]).gain()
        return Gains.exact(candidates.answering * gain)


def _scored_member(fit: Belief) -> Fit:
    """An average's heaviest member if that is a `CoTraining`, and otherwise its first."""
    heaviest = fit.weighted_members[fit.model_weights.idxmax()].first_member
    is_cotraining = isinstance(heaviest, Fit) and isinstance(heaviest.fitter.classifier, CoTraining)
    return cast(Fit, heaviest if is_cotraining else fit.first_member)


def _as_in_paper(model: object) -> CoTraining | None:
    """The model if it is `CoTraining(basis="linear")`, and otherwise None."""
    return model if isinstance(model, CoTraining) and model.is_the_papers else None


def _gain_of_all(updates: Updates, rows: np.ndarray, gaps: np.ndarray, size: int) -> float:
    """The joint gain of features in many rows, whose updates are pooled `size` at a time."""
    parts = [updates.features(rows[at], gaps[at]).pooled() for at in blocks(len(rows), size)]
    return float(Update.join(parts).gain()[0])
