"""The models that a study averages, unless it is given one: each where it earns its time."""

import numpy as np

from bayesacq.data.encoding import Encoder
from bayesacq.data.labels import support_of
from bayesacq.data.table import Table
from bayesacq.features.bases.choice import agreement_on
from bayesacq.features.gaussian_mixture.mixture import Mixture, MixtureFit
from bayesacq.models.average.model import Average
from bayesacq.models.cotraining.model import CoTraining
from bayesacq.models.gaussian_process.model import GaussianProcess
from bayesacq.models.joint_mixture.model import JointMixture
from bayesacq.models.marginal_logistic import MarginalLogistic
from bayesacq.models.model import Model
from bayesacq.models.no_signal import NoSignal

MAX_CLASSES = 5  # for the members that have many weights for each class
MAX_FEATURES = 200  # for the joint mixture, and for a length scale of each feature's own
# Co-training needs rows without a label, and views that are wide or that may agree. On views
# under four features it doubles a step's time, for about a point of error either way.
MIN_ROWS, MIN_ROWS_PER_LABEL = 100, 3
WIDE_VIEW, MAX_WIDE_VIEWS, NARROWEST_VIEW = 20, 4, 4
MAX_VIEWS, MAX_WEIGHTS = 8, 1500  # past these, it would take most of a fit's time


def default_model(table: Table) -> Model:
    if not table.views:
        return NoSignal()
    features, classes = sum(table.columns[c].width for c in table.features), len(table.classes)
    is_narrow, has_few_classes = features <= MAX_FEATURES, classes <= MAX_CLASSES
    models: list[Model] = [MarginalLogistic()]
    if classes and is_narrow and not table.auxiliary:
        models.append(JointMixture())
    if has_few_classes or support_of(table.outcome) == "ordinal":
        models.append(GaussianProcess() if is_narrow else GaussianProcess(relevance=None))
    if may_cotrain(table):
        width = features / len(table.views)
        is_wide = has_few_classes and width >= WIDE_VIEW and len(table.views) <= MAX_WIDE_VIEWS
        is_quick = len(table.views) <= MAX_VIEWS and features * (classes - 1) <= MAX_WEIGHTS
        if is_wide or (width >= NARROWEST_VIEW and is_quick and _may_agree(table)):
            models.append(CoTraining())
    return Average(*models, NoSignal())


def may_cotrain(table: Table) -> bool:
    return (
        support_of(table.outcome) == "classes"
        and not table.auxiliary
        and len(table.views) >= 2
        and len(table.ids) >= max(MIN_ROWS_PER_LABEL * table.settled.sum(), MIN_ROWS)
    )


def _may_agree(table: Table) -> bool:
    """Whether the views clearly agree, or have yet to be measured together."""
    encoder = Encoder(table)
    features = MixtureFit(Mixture(), encoder.encode(table.columns), encoder.view_of)
    agreement = agreement_on(features, None, len(table.classes))
    return agreement.is_clear or (agreement.has_few_pairs and bool(np.isnan(features.x).any()))
