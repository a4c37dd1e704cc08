"""The manual's code runs, and every public name has an example."""

import inspect
import re
from pathlib import Path

import pytest

import bayesacq as ba
from tests import examples

ROOT = Path(__file__).parents[1]


def run(page, names):
    for code in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL):
        exec(code, names)
    return names


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_readmes_code_runs_and_buys():
    names = run("README.md", {})
    assert 0 < names["study"].spent <= 1000
    assert names["study"].stop_reason


@pytest.mark.slow
def test_the_guides_code_runs_and_buys():
    names = run("docs/guide.md", {name: examples.names()[name] for name in ("df", "truth")})
    assert 0 < names["study"].spent <= 60
    assert Path("report.html").exists()


def test_the_upgrade_pages_code_runs_in_two_steps_without_a_plan():
    parts = run("docs/upgrading.md", {"table": examples.names()["table"]})["study"].parts
    assert isinstance(parts.classifier, ba.MarginalLogistic)
    assert not parts.mixture.joint and not parts.criterion.plans


@pytest.mark.parametrize("name", ba.__all__)
def test_a_public_name_has_an_example_and_is_in_the_reference(name):
    assert ">>>" in inspect.cleandoc(getattr(ba, name).__doc__)
    assert f":: {name}\n" in (ROOT / "docs/api.md").read_text("utf-8")
