"""The default model: an `Average` of those members that suit the table and are quick on it."""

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

# These two bound a fit's time. The Gaussian process and co-training have many weights for each
# class. The joint mixture, and a length scale for each feature, grow with the encoded features.
MAX_CLASSES, MAX_FEATURES = 5, 200

# Co-training learns from unlabelled rows, so it needs this many rows in all, and for each label.
MIN_ROWS, MIN_ROWS_PER_LABEL = 100, 3
# A few views of this mean width may show clusters, which co-training uses even if they disagree.
WIDE_VIEW, MAX_WIDE_VIEWS = 20, 4
# On views narrower than this it doubles a step's time, for about a point of error either way.
NARROWEST_VIEW = 4
MAX_VIEWS, MAX_WEIGHTS = 8, 1500  # past these, it would take most of a fit's time


def default_model(table: Table) -> Model:
    if not table.views:
        return NoSignal()
    features, classes = sum(table.columns[c].width for c in table.features), len(table.classes)
    is_narrow = features <= MAX_FEATURES
    models: list[Model] = [MarginalLogistic()]
    if classes and is_narrow and not table.auxiliary:
        models.append(JointMixture())
    if classes <= MAX_CLASSES or support_of(table.outcome) == "ordinal":  # grades share one output
        models.append(GaussianProcess() if is_narrow else GaussianProcess(relevance=None))
    if may_cotrain(table) and _views_suit_cotraining(table, features):
        models.append(CoTraining())
    return Average(*models, NoSignal())


def may_cotrain(table: Table) -> bool:
    """Whether the table has unordered classes, several views, and mostly unlabelled rows."""
    return (
        support_of(table.outcome) == "classes"
        and not table.auxiliary
        and len(table.views) >= 2
        and len(table.ids) >= max(MIN_ROWS_PER_LABEL * table.settled.sum(), MIN_ROWS)
    )


def _views_suit_cotraining(table: Table, features: int) -> bool:
    """Whether the views are few and wide, or else may agree and are quick to fit."""
    views, classes = len(table.views), len(table.classes)
    width = features / views
    if width >= WIDE_VIEW and views <= MAX_WIDE_VIEWS and classes <= MAX_CLASSES:
        return True
    is_quick = views <= MAX_VIEWS and features * (classes - 1) <= MAX_WEIGHTS
    return width >= NARROWEST_VIEW and is_quick and _may_agree(table)


def _may_agree(table: Table) -> bool:
    """Whether the views clearly agree, or have yet to be measured together."""
    encoder = Encoder(table)
    features = MixtureFit(Mixture(), encoder.encode(table.columns), encoder.view_of)
    agreement = agreement_on(features, None, len(table.classes))
    return agreement.is_clear or (agreement.has_few_pairs and bool(np.isnan(features.x).any()))
