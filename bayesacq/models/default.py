"""The models that a study averages, unless it is given one."""

from bayesacq.data.table import Table
from bayesacq.models.average.model import Average
from bayesacq.models.gaussian_process.model import GaussianProcess
from bayesacq.models.joint_mixture.model import JointMixture
from bayesacq.models.marginal_logistic import MarginalLogistic
from bayesacq.models.model import Model


def default_model(table: Table) -> Average:
    models: list[Model] = [MarginalLogistic()]
    if table.classes:
        models.append(JointMixture())
    models.append(GaussianProcess())
    return Average(*models)
