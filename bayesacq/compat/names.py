"""Former modules, names and members, resolved to today's."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from operator import attrgetter
from types import ModuleType
from typing import Any

# Where the contents of a former module are found. Those that still exist use `former_names`.
MODULES = {
    "analysis.checks": "analysis.diagnostics.ranking analysis.diagnostics.inference",
    "analysis.estimator": "estimator",
    "analysis.gap_checks": "analysis.diagnostics.gaps",
    "beliefs.fantasy": "compat.label_arrays",
    "criteria.label_runs": "compat.label_arrays",
    "criteria.objectives": "compat.objectives losses.entropy losses.matrix",
    "criteria.risk": "criteria.risk compat.objectives",
    "criteria.stakes": "compat.objectives",
    "data.purchases": "data.candidates",
    "data.settings": "io.settings",
    "inference.gaussian": "inference.mode",
    "models.classifier": "models.declared models.fit outcomes.classes",
    "models.components": "features.gaussian_mixture.components",
    "models.cotraining": "models.cotraining.model",
    "models.fit": "models.fit",
    "models.linear": "outcomes.classes",
    "models.mixture": "features.gaussian_mixture.mixture",
    "models.mixture_em": "features.gaussian_mixture.em",
    "models.rows": "beliefs.encoded_table",
    "models.view_terms": "models.cotraining.view_terms features.bases.linear",
    "study.answers": "study.intake",
    "study.promises": "study.history",
    "study.ranking": "planning.ranking",
    "study.selection": "planning.selection",
    "study.worklist": "io.worklist",
}
# Former names of classes.
NAMES = {
    "Classifier": "DeclaredModel",
    "Decisions": "LossMatrix",
    "Graph": "DenseGraph",
    "Learner": "DeclaredFitter",
    "Loss": "RiskCriterion",
    "Rows": "EncodedTable",
}
# By class, its former members. The class must be decorated with `former_members`.
MEMBERS = {
    "AverageFit": {
        name: f"first_member.{name}"
        for name in ("posterior", "gaussian", "predictor", "with_draws", "fitter", "learner")
    },
    "Criterion": {"stakes": "target_risk", "decisions": "decision_loss"},
    "DeclaredFitter": {"anchor": "reference_table"},
    "EncodedTable": {
        "annotated": "outcome.annotated",
        "carried": "covariates",
        "classes": "n_classes",
        "evidence": "label_likelihood",
    },
    "Fit": {"learner": "fitter"},
    "Loss": {"channels": "loss_differences", "movable": "can_change_decision"},
    "State": {"anchor": "reference_table"},
    "Table": {
        "_carried": "covariates",
        "_columns": "columns",
        "_default_targets": "default_targets",
        "_is_target": "is_target",
        "as_meant": "reader.as_meant",
        "notation": "reader.notation",
        "read_covariates": "reader.read_covariates",
        "read_features": "reader.read_features",
    },
    "TargetRisk": {"objective": "loss"},
}


def former_names(module: str) -> Callable[[str], Any]:
    """A `__getattr__` for `module`, which finds what it once held."""

    def find(name: str) -> Any:
        for home in () if name.startswith("__") else MODULES[module.partition(".")[2]].split():
            if found := vars(import_module(f"bayesacq.{home}")).get(NAMES.get(name, name)):
                return found
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    return find


def former_members[T: type](cls: T) -> T:
    """Lets a class's former members be read, overridden in a subclass, and unpickled."""
    renamed = MEMBERS[cls.__name__]

    def __getattr__(self: Any, name: str) -> Any:
        return attrgetter(renamed[name])(self) if name in renamed else self.__getattribute__(name)

    def __setstate__(self: Any, stored: dict[str, Any]) -> None:
        vars(self).update({renamed.get(name, name): value for name, value in stored.items()})

    def __init_subclass__(subclass: type) -> None:
        for old, new in renamed.items():
            if callable(vars(subclass).get(old)):
                setattr(subclass, new, vars(subclass)[old])

    for method in (__getattr__, __setstate__):
        setattr(cls, method.__name__, method)
    cls.__init_subclass__ = classmethod(__init_subclass__)  # type: ignore[assignment,method-assign]
    return cls


class FormerModules:
    """Imports the modules that no longer exist. It is asked after all other finders."""

    @classmethod
    def install(cls) -> None:
        sys.meta_path.append(cls())

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, _, rest = name.partition(".")
        is_former = package == "bayesacq" and rest in MODULES
        return ModuleSpec(name, self) if is_former else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = former_names(module.__name__)
