"""The models that a study averages, unless it is given one: each where it earns its time."""

from bayesacq.data.labels import support_of
from bayesacq.data.table import Table
from bayesacq.models.average.model import Average
from bayesacq.models.cotraining.model import CoTraining
from bayesacq.models.gaussian_process.model import GaussianProcess
from bayesacq.models.joint_mixture.model import JointMixture
from bayesacq.models.marginal_logistic import MarginalLogistic
from bayesacq.models.model import Model
from bayesacq.models.no_signal import NoSignal

MAX_CLASSES = 5  # for the members that have many weights for each class
MAX_FEATURES = 200  # for the joint mixture, and for a length scale of each feature's own
# Co-training needs wide views, and rows without a label.
MIN_VIEW_WIDTH, MAX_VIEWS, MIN_ROWS_PER_LABEL = 20, 4, 3


def default_model(table: Table) -> Average:
    features, classes = sum(table.columns[c].width for c in table.features), len(table.classes)
    is_narrow, has_few_classes = features <= MAX_FEATURES, classes <= MAX_CLASSES
    models: list[Model] = [MarginalLogistic()]
    if classes and is_narrow and not table.auxiliary:
        models.append(JointMixture())
    if has_few_classes or support_of(table.outcome) == "ordinal":
        models.append(GaussianProcess() if is_narrow else GaussianProcess(relevance=None))
    if (
        support_of(table.outcome) == "classes"
        and has_few_classes
        and not table.auxiliary
        and 2 <= len(table.views) <= min(MAX_VIEWS, features / MIN_VIEW_WIDTH)
        and len(table.ids) >= max(MIN_ROWS_PER_LABEL * table.settled.sum(), 100)
    ):
        models.append(CoTraining(basis="graph"))
    return Average(*models, NoSignal())
