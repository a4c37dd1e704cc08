"""Digests of what a forecast rests on, by which a report knows whether it is its study's.

They leave out the seed, the inference and the budget, and survive a journal or a pickle.
"""

import re
from hashlib import sha256
from typing import Any

import numpy as np

from bayesacq.data.censoring import sides_of
from bayesacq.losses.loss import seen_labels
from bayesacq.study.study import Study

AUDIT = "audit settings"


def fingerprint(study: Study) -> dict[str, str]:
    """A SHA-256 digest for each of the study's "data", "prices", "losses" and "model".

    A study with an audit has one for its "audit settings" too.
    """
    table, state = study.table, study.state
    audit = {AUDIT: _digest(study.parts.audit)} if study.parts.audit else {}
    items = sorted(table.prices, key=str)
    return audit | {
        "data": _digest(
            [*map(str, table.ids), *map(str, table.columns)],
            table.is_target,
            *(column.values for column in table.columns.values()),
            *([sides_of(table.columns[table.label])] if table.censoring else []),
        ),
        "prices": _digest(
            sorted(study.parts.kinds),
            sorted(f"{row} {column}" for row, column in state.declined | state.owed),
            sorted(f"{item} {price}" for item, price in table.setup_prices.items()),
            [str(item) for item in items],
            *map(table.row_prices, items),
            *map(table.confusion, table.stated[:-1]),
        ),
        "losses": _digest(
            _probed_loss(study),
            study.criterion.weights_of(table.ids),
            float(getattr(study.criterion, "population", None) or 0),
        ),
        "model": _digest(re.sub(r" at 0x\w+", "", repr(_model(study)))),
    }


def _model(study: Study) -> Any:
    table, parts = study.table, study.parts
    errors = [table.annotators[name].error for name in table.learned]
    return (parts.classifier, parts.crowd, errors) if errors else parts.classifier


def _probed_loss(study: Study) -> list[str]:
    """A loss may be any function, so it is known by its risks between pairs of labels."""
    table, loss = study.table, study.criterion.decision_loss(study.table)
    labels = np.arange(len(table.classes)) if table.classes else np.unique(seen_labels(table))
    certain = loss.certain(labels[:: len(labels) // 16 + 1].astype(float), table)
    mixed = [w * certain + (1 - w) * certain[::-1] for w in (1, 0.95, 0.75, 0.5)]
    mixed += [w * certain + (1 - w) * np.roll(certain, 1, 0) for w in (0.95, 0.75, 0.5)]
    risks = loss.risk(np.concatenate(mixed))
    return [f"{risk:.6g}" for risk in np.where(risks**2 > 1e-12 * (risks @ risks), risks, 0)]


def _digest(*parts: Any) -> str:
    return sha256(repr([np.asarray(part).tolist() for part in parts]).encode()).hexdigest()
