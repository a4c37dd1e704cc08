"""A fingerprint changes with the code that can change a run's result, and with no other."""

import pytest

from benchmarks import fingerprint

FILES = {
    "bayesacq/model.py": '"""A model."""\ndef fit():\n    """Fits."""\n    return 1  # one\n',
    "bayesacq/cli/rank.py": "WIDTH = 80\n",
    "bayesacq/__init__.pyi": "from .analysis.checks import diagnose as diagnose\n",
    "bayesacq/analysis/checks.py": "from bayesacq.analysis.tails import LEVEL\n",
    "bayesacq/analysis/tails.py": "LEVEL = 0.01\n",
    "benchmarks/tables.py": "def load():\n    return 'rows'\n",
    "benchmarks/shared.py": "BUDGET = 5\nUNUSED = 6\nLATE = 7\ndef play():\n    return BUDGET\n",
    "benchmarks/script.py": "SIZE = 9\n",
    "benchmarks/toy.py": """
from benchmarks import script
from benchmarks.shared import play
SIZES = {}
for size in (1, 2):
    SIZES[size] = 10
def run(bench):
    from .shared import LATE
    summary = [play() for _ in SIZES]
    return summary, LATE, script
def command(bench):
    return "from bayesacq.cli import main"
def checked(bench):
    return ba.diagnose(bench)
def summary(bench):
    return "table"
""",
}


def fingerprint_with(root, function, old="", new=""):
    for name, text in FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text.replace(old, new))
    return fingerprint.Code(root).fingerprint(f"benchmarks.toy.{function}")


@pytest.mark.parametrize(
    ("function", "old", "new", "changes"),
    [
        ("run", "return 1", "return 2", True),
        ("run", "BUDGET = 5", "BUDGET = 4", True),
        ("run", "LATE = 7", "LATE = 8", True),
        ("run", "SIZE = 9", "SIZE = 8", True),
        ("run", "= 10", "= 11", True),
        ("run", "'rows'", "'others'", True),
        ("command", "WIDTH = 80", "WIDTH = 90", True),
        ("checked", "0.01", "0.05", True),
        ("run", "0.01", "0.05", False),
        ("run", "WIDTH = 80", "WIDTH = 90", False),
        ("run", "# one", "\n# two", False),
        ("run", "Fits.", "Fits well.", False),
        ("run", "A model.", "The model.", False),
        ("run", "UNUSED = 6", "UNUSED = 7", False),
        ("run", "import play", "import UNUSED, play", False),
        ("run", '"table"', '"another table"', False),
    ],
)
def test_what_changes_it(tmp_path, function, old, new, changes):
    assert any(old in text for text in FILES.values())
    before = fingerprint_with(tmp_path, function)
    assert (fingerprint_with(tmp_path, function, old, new) != before) == changes


def test_a_librarys_version_changes_it(tmp_path, monkeypatch):
    before, real = fingerprint_with(tmp_path, "run"), fingerprint._version
    monkeypatch.setattr(fingerprint, "_version", lambda n: "0" if n == "pymc" else real(n))
    assert fingerprint_with(tmp_path, "run") != before


def test_a_run_under_another_commit_outlives_a_change_of_todays_package(tmp_path, monkeypatch):
    monkeypatch.setattr(fingerprint, "RUNS_ANOTHER_PACKAGE", "benchmarks.toy.run")
    before = fingerprint_with(tmp_path, "run")
    assert fingerprint_with(tmp_path, "run", "return 1", "return 2") == before
    assert fingerprint_with(tmp_path, "run", "BUDGET = 5", "BUDGET = 4") != before
