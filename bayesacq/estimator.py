"""A study's model as a scikit-learn estimator."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from bayesacq.arguments import plain
from bayesacq.criteria.baselines import Random
from bayesacq.data.cells import as_number, distinct_cells, gist
from bayesacq.data.columns import Column, read_numbers
from bayesacq.data.frames import as_frame, as_series, to_pandas
from bayesacq.data.plausibility import possible_marks, warn
from bayesacq.data.spelling import UNLABELLED, respell
from bayesacq.data.table import Table
from bayesacq.study.study import Study


class _StudyEstimator(BaseEstimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _training_data(self, X: Any, y: Any) -> tuple[pd.DataFrame, np.ndarray]:
        df = self._frame(X, reset=True)
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        y = column_or_1d(_as_given(to_pandas(y)), warn=True)
        check_consistent_length(df, y)
        return df, y

    def _fit_study(self, df: pd.DataFrame, y: np.ndarray, model: Any, outcome: Any) -> None:
        parts = {name: part for name in ("mixture", "inference") if (part := getattr(self, name))}
        label = "y" if "y" not in [*df, *(self.views or ())] else "<y>"  # as messages name it
        df[label], codes = y, [label] if outcome == "classes" else []
        table = Table(df, label=label, views=self.views, outcome=outcome, categorical=codes)
        seed = self.random_state
        if isinstance(seed, np.random.RandomState):
            seed = int(seed.randint(2**31 - 1))
        self.study_ = Study(table, model, Random(), random_seed=seed, **parts)
        _ = self.study_.fit

    def _predicted(self, X: Any) -> np.ndarray:
        """`Study.predict` as an array.

        Rows are sorted by their hash first, since single precision rounds by a row's place, and
        scikit-learn requires that order has no effect.
        """
        check_is_fitted(self)
        df = self._frame(X, reset=False)
        order = pd.util.hash_pandas_object(df, index=False).argsort()
        return np.array(self.study_.predict(df.iloc[order]).sort_index())

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        if named := isinstance(X := to_pandas(X), pd.DataFrame):
            X = as_frame(X, "X")
        X = validate_data(
            self, X, reset=reset, skip_check_array=named, ensure_all_finite="allow-nan"
        )
        df = pd.DataFrame(X).reset_index(drop=True)
        return df if reset else df.set_axis(self.study_.table.frame.columns[:-1], axis=1)


def _as_given(y: Any) -> Any:
    """`y` in a form from which NumPy keeps each label as it is.

    It would turn -1 beside text into text, and a gap in a pandas type into NaN.
    """
    if isinstance(y, list | tuple) and any(isinstance(label, str) for label in y):
        is_text = all(isinstance(label, str) for label in y)
        return np.array(y, None if is_text else object)
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        return np.asarray(_as_given(y.iloc[:, 0]))[:, None]
    if not pd.api.types.is_extension_array_dtype(y):
        return y
    labels = as_series(pd.Series(y)).astype(object)
    return labels.where(labels.notna(), None).to_numpy()


def _spellings(unlabelled: Any, labels: pd.Series) -> list[Any]:
    """The marks, and the labels that spell the same numbers, as "-1" does in an array of text."""
    marks = list(unlabelled) if pd.api.types.is_list_like(unlabelled) else [unlabelled]
    numbers = pd.Series([as_number(mark) for mark in marks], dtype=float).dropna().tolist()
    return [*marks, *(c for c in distinct_cells("y", labels) if as_number(c) in numbers)]


class BayesianClassifier(ClassifierMixin, _StudyEstimator):
    """A study's classifier for pipelines and cross-validation.

    Features may be NaN, and a DataFrame may hold categories. Rows whose `y` is None (in an
    object array or a pandas type) or is the mark `unlabelled` have no label: they inform the
    mixture and co-training.

    Parameters
    ----------
    classifier, mixture, inference : optional
        As for `Study`, with the same defaults.
    views : mapping, optional
        Name to columns: names for a DataFrame, otherwise positions.
    random_state : int or RandomState, optional
    unlabelled : label, list of labels, None or "auto"
        What marks an unlabelled row in `y`, such as scikit-learn's -1, "?" or NaN. With "auto", the
        number -1 does so among labels that are text; whatever else may be a mark, such as "NA", is
        a class, with a warning. With None, every mark is a class.

    Examples
    --------
    >>> X, y = [[0.0], [0.2], [2.9], [3.0], [1.0]], [0, 0, 1, 1, -1]
    >>> BayesianClassifier(unlabelled=-1).fit(X, y).predict([[0.1], [3.1]]).tolist()
    [0, 1]
    """

    unlabelled: Any = "auto"  # for an estimator that was pickled without it

    def __init__(
        self,
        classifier: Any = None,
        *,
        views: Any = None,
        mixture: Any = None,
        inference: Any = None,
        random_state: int | np.random.RandomState | None = 0,
        unlabelled: Any = "auto",
    ) -> None:
        self.classifier = classifier
        self.views = views
        self.mixture = mixture
        self.inference = inference
        self.random_state = random_state
        self.unlabelled = unlabelled

    def fit(self, X: Any, y: Any) -> "BayesianClassifier":
        df, y = self._training_data(X, y)
        y = self._without_marks(y)
        known = pd.Series(y[pd.notna(y)] if y.dtype == object else y).infer_objects().to_numpy()
        check_classification_targets(known)
        self.classes_ = np.unique(known)
        if len(self.classes_) < 2:
            raise ValueError("The labels show only one class; two or more are needed.")
        labels = pd.Categorical(y, categories=self.classes_).codes
        self._fit_study(df, np.where(labels < 0, np.nan, labels), self.classifier, "classes")
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._predicted(X)

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    def _without_marks(self, y: np.ndarray) -> np.ndarray:
        """`y` with None in the unlabelled rows, and one spelling of labels that look the same."""
        if self.unlabelled is None:
            return y
        labels = pd.Series(y, dtype=object)
        is_auto = isinstance(self.unlabelled, str) and self.unlabelled == "auto"
        if is_auto:
            is_marked = labels.isin([UNLABELLED]) & any(isinstance(label, str) for label in y)
        else:
            is_marked = labels.isna() | labels.isin(_spellings(self.unlabelled, labels))
        read = respell(Column("y", np.empty(0)), labels.mask(is_marked), keep_case=True)
        read = read.where(read.notna(), labels).mask(is_marked, None)  # a blank is not assumed
        self._warn_of_doubtful(
            distinct_cells("y", read), is_settled=not is_auto and is_marked.any()
        )
        return y if read.equals(labels) and not is_marked.any() else read.to_numpy()

    def _warn_of_doubtful(self, classes: list[Any], is_settled: bool) -> None:
        """Warn of classes that look alike, and unless `is_settled` of one that may be a mark."""
        if not is_settled and (marks := possible_marks(classes)):
            mark = plain(marks[0])
            warn(
                f"{mark!r} is taken for a class. Pass unlabelled={mark!r} if it marks "
                "unlabelled rows, or unlabelled=None if it is one."
            )
        usual: dict[str, Any] = {}
        for label in classes:
            if (same := usual.setdefault(gist(label), label)) is not label:
                warn(
                    f"{same!r} and {label!r} are taken for two classes. Spell them alike, or pass "
                    "unlabelled=None to take all labels as they are."
                )


class BayesianRegressor(RegressorMixin, _StudyEstimator):
    """A study's model of a number, for pipelines and cross-validation.

    Features may be NaN, and a DataFrame may hold categories. Rows whose `y` is None (in an object
    array or a pandas type) or a mark such as "NA" are unlabelled.

    Parameters
    ----------
    model, mixture, inference : optional
        As `classifier` and the others for `Study`, with the same defaults.
    outcome : {"continuous", "positive", "count"} or NumericOutcome
    views, random_state
        As for `BayesianClassifier`.

    Examples
    --------
    >>> regressor = BayesianRegressor().fit(truth[["age", "crp"]], truth["xray"])
    >>> mean, sd = regressor.predict(truth[["age", "crp"]], return_std=True)
    """

    def __init__(
        self,
        model: Any = None,
        *,
        outcome: Any = "continuous",
        views: Any = None,
        mixture: Any = None,
        inference: Any = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.model = model
        self.outcome = outcome
        self.views = views
        self.mixture = mixture
        self.inference = inference
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> "BayesianRegressor":
        df, y = self._training_data(X, y)
        if has_marks := y.dtype.kind in "OU":
            y = read_numbers("y", pd.Series(y, dtype=object))
        known = check_array(
            y[pd.notna(y)] if has_marks else y,
            ensure_2d=False,
            ensure_min_samples=2,
            input_name="y",
        )
        if np.ptp(known) == 0:
            raise ValueError("The labels show only one value; two or more are needed.")
        self._fit_study(df, y.astype(float), self.model, self.outcome)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The predictive mean, and with `return_std` also its standard deviation."""
        mean, sd = self._predicted(X).T[:2]
        return (mean, sd) if return_std else mean
