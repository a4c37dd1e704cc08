"""Writes a release's fixtures for `test_release_0_2.py` and `test_released_api.py`.

Run it from the root of that release, so that its own `bayesacq` and `tests` are imported:

    PYTHONPATH=. python path/to/write_fixtures.py api 0.2
    PYTHONPATH=. python path/to/write_fixtures.py files 0.2
"""

import contextlib
import inspect
import io
import lzma
import pickle
import pkgutil
import re
import sys
from pathlib import Path

import numpy as np

import bayesacq as ba
from bayesacq.cli import main

HERE = Path(__file__).parent
FAST = ba.Laplace(128)


def resolved(path):
    """The object that the API reference means by this name."""
    return pkgutil.resolve_name(path if path.startswith("bayesacq.") else f"bayesacq.{path}")


def arguments(function):
    """Their names, in order. A star marks those that must be passed by name."""
    parameters = inspect.signature(function).parameters.values()
    named = (p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
    return [p.name + "*" * (p.kind is p.KEYWORD_ONLY) for p in named]


def help_text(*command):
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        main([*command, "--help"])
    return text.getvalue()


def flags(command):
    return sorted(set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", help_text(command))))


def write_api(release):
    """Each public name and its documented members, with their arguments; and each command."""
    reference, api = Path("docs/api.md").read_text("utf-8"), {}
    entries = re.findall(r"auto\w+:: ([\w.]+).*\n(?: +(:members:)(.*))?", reference)
    for path, has_members, listed in entries:
        found = resolved(path)
        is_called = path in ba.__all__ and not path.endswith("Warning")
        api[path] = arguments(found) if is_called else []
        members = listed.replace(",", " ").split() or (vars(found) if has_members else [])
        for name in (name for name in members if not name.startswith("_")):
            member = getattr(found, name, None)
            is_method = inspect.isfunction(member) or inspect.ismethod(member)
            api[f"{path}.{name}"] = arguments(member) if is_method else []
    commands = re.findall(r"^    ([a-z]+)\b", help_text(), re.MULTILINE)
    api |= {f"$ {name}": flags(name) for name in commands}
    lines = (f"{name}: {' '.join(own)}".strip() for name, own in api.items())
    (HERE / f"api_{release}.txt").write_text("\n".join(lines) + "\n")


def write_files(release):
    """No co-training: its fit pickles bytecode, which only that version of Python can run."""
    from tests.tables import answer, hide, known, measured, table  # 0.1 lacks some

    folder = HERE / f"release_{release}"
    folder.mkdir()

    def save(name, **objects):
        (folder / f"{name}.pickle.xz").write_bytes(lzma.compress(pickle.dumps(objects)))

    def run(name, truth, model, loss, outcome="classes", path=None):
        on, criterion = table(hide(truth), outcome=outcome), ba.RiskReduction(loss)
        study = ba.Study(on, model, criterion, inference=FAST, random_seed=0, path=path)
        for purchase in study.ask_batch(1):
            study.tell(purchase, answer(purchase, truth))
        study.ask_batch(2)
        policy, cases = study.policy(budget=1), truth.iloc[:5, :4].assign(b1=np.nan, b2=np.nan)
        if path is None:
            said = {"history": study.history, "advice": policy.advise(cases)}
            save(name, study=study, policy=policy, truth=truth, cases=cases, **said)
        return study

    classes, numbers = known(rows=30), measured(rows=30)
    run("default", classes, None, 10)
    run("numeric", numbers, None, 1, "continuous")
    study = run("journalled", classes, None, 10, path=folder / "study.jsonl")
    ba.write_worklist(study, folder / "worklist.csv")
    (folder / "study.jsonl.lock").unlink(missing_ok=True)
    linear = ba.MarginalLogistic()
    save(
        "results",
        classifier=ba.BayesianClassifier(linear, inference=FAST).fit(
            classes.iloc[:, :4], classes["y"]
        ),
        regressor=ba.BayesianRegressor(linear, inference=FAST).fit(
            numbers.iloc[:, :4], numbers["y"]
        ),
        forecast=ba.forecast(study.variant(classifier=linear), 0.4, 2, progressbar=False),
    )


if __name__ == "__main__":
    {"api": write_api, "files": write_files}[sys.argv[1]](sys.argv[2])
