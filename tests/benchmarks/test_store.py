"""`python -m benchmarks`, in a copy of the project that has one toy benchmark."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.manual import EARLIER, UNMEASURED, filled

ROOT = Path(__file__).parents[2]
TABLES = """
from pathlib import Path
IN_DATA_FOLDER, LABEL_TABLES = ("real",), ()
def load(name, folder):
    return int((Path(folder) / name / "table.csv").read_text()) if name == "real" else 1
"""
TOY = """
import os, signal, time
from pathlib import Path
import numpy as np
from bayesacq import FACTOR

def run(bench, table, seed):
    if os.environ.get("KILL_AT") == str(seed):
        stored = Path("benchmarks/runs/toy.partial.jsonl")
        for _ in range(600):  # the parent may lag behind on a busy machine
            if stored.exists() and stored.read_text().count('"rows"') >= 4:
                break
            time.sleep(0.1)
        os.kill(os.getppid(), signal.SIGKILL)
        os._exit(1)
    assert os.environ.get("FAIL_AT") != str(seed)
    with open("made", "a") as log:
        print(table, seed, os.environ.get("OMP_NUM_THREADS"), file=log)
    return {"value": np.float64(FACTOR * bench.load(table) + seed)}

def toy(bench):
    runs = bench.grid(run, table=bench.available("built in", "real"), seed=bench.seed_range(3))
    means = runs.groupby("table")[["value"]].mean()
    return {"Means": means, "headline": f"At most {means['value'].max()}."}
"""


class Project:
    def __init__(self, root):
        self.root = root

    def command(self, *arguments, **environment):
        """The finished process, with the runs that it made as `made`."""
        (self.root / "made").write_text("")
        done = subprocess.run(
            [sys.executable, "-B", "-m", "benchmarks", "--workers", "1", *arguments],
            cwd=self.root,
            env=os.environ | {"PYTHONPATH": str(self.root)} | environment,
            capture_output=True,
            text=True,
        )
        done.made = self.read("made").splitlines()
        return done

    def read(self, name="docs/benchmarks/toys.md"):
        return (self.root / name).read_text("utf-8")

    def edit(self, name, old, new):
        assert old in self.read(name)
        (self.root / name).write_text(self.read(name).replace(old, new), "utf-8")

    def stored(self):
        return {path.name: path.read_text() for path in self.root.glob("benchmarks/runs/*")}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    skipped = shutil.ignore_patterns("runs", "__pycache__")
    shutil.copytree(ROOT / "benchmarks", root / "benchmarks", ignore=skipped)
    main = (root / "benchmarks/__main__.py").read_text("utf-8")
    for name, text in {
        "benchmarks/__main__.py": re.sub(r"(?s)(BENCHMARKS = {).*?}", r'\1"toy": "toy.toy"}', main),
        "benchmarks/tables.py": TABLES,
        "benchmarks/toy.py": TOY,
        "bayesacq/__init__.py": "FACTOR = 10",
        "bayesacq/__init__.pyi": "",
        "data/real/table.csv": "2",
        "docs/benchmarks/toys.md": "Above\n\n<!-- benchmark: toy -->\n<!-- end -->\n\nBelow\n",
        "docs/benchmarks.md": "<!-- headline: toy -->\n<!-- end -->\n",
        "README.md": "<!-- headline: toy -->\n<!-- end -->\n",
    }.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, "utf-8")
    done = Project(root).command("--data", "data", "--workers", "2", OMP_NUM_THREADS="4")
    assert done.returncode == 0, done.stderr
    assert [line.split()[-1] for line in done.made] == ["1"] * 6
    return root


@pytest.fixture
def project(original, tmp_path):
    return Project(shutil.copytree(original, tmp_path / "project"))


@pytest.mark.slow
def test_the_pages_come_from_the_store_alone_and_a_hand_edit_is_caught(project):
    page = project.read()
    assert "`toy`, 3 seeds." in page and "| real | 21.0 |" in page and EARLIER not in page
    assert all("At most 21.0." in project.read(p) for p in ("README.md", "docs/benchmarks.md"))
    shutil.rmtree(project.root / "data")
    project.edit("docs/benchmarks/toys.md", "21.0", "12.0")
    assert project.command("--check").returncode == 1
    written = project.command("--write")
    assert (written.returncode, written.made, project.read()) == (0, [], page)


def test_a_block_on_two_pages_and_a_headline_that_nothing_fills_are_reported(project):
    shutil.copy(project.root / "docs/benchmarks/toys.md", project.root / "docs/benchmarks/more.md")
    project.edit("benchmarks/toy.py", '"headline"', '"remark"')
    complaints = project.command("--write").stderr
    assert "needs one block" in complaints and "toy gives none" in complaints


def test_more_seeds_reuse_the_earlier_and_fewer_lose_none(project):
    assert len(project.command("--data", "data", "--seeds", "4").made) == 2
    assert project.command("--data", "data", "--seeds", "2").made == []
    assert "2 seeds" in project.read()
    assert project.stored()["toy.jsonl"].count('"seed":3') == 2


@pytest.mark.slow
def test_a_change_of_code_must_be_marked_but_need_not_be_measured(project):
    assert project.command("--stale").returncode == 0
    project.edit("bayesacq/__init__.py", "10", "100")
    assert project.command("--check").returncode == 1
    project.command("--write")
    assert EARLIER in project.read() and EARLIER in project.read("README.md")
    assert "| real | 21.0 |" in project.read()
    assert project.command("--check").returncode == 0
    stale = project.command("--stale")
    assert (stale.returncode, stale.stdout) == (1, "toy: measured on other code\n")


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_killed_run_resumes_past_a_torn_line_and_then_replaces_the_old(project):
    project.edit("bayesacq/__init__.py", "10", "100")
    assert len(project.command("--data", "data", KILL_AT="2").made) == 4
    # Keep three, and cut the third short.
    partial = project.root / "benchmarks/runs/toy.partial.jsonl"
    partial.write_text("\n".join(partial.read_text().strip().splitlines()[:3])[:-9])
    project.command("--write")
    assert "| real | 21.0 |" in project.read()
    assert len(project.command("--data", "data").made) == 4
    assert "| real | 201.0 |" in project.read() and EARLIER not in project.read()
    assert {name: text.count("\n") for name, text in project.stored().items()} == {"toy.jsonl": 7}


def test_a_failing_run_costs_no_other(project):
    assert project.command("--data", "data", "--seeds", "5", FAIL_AT="3").returncode == 1
    assert project.stored()["toy.partial.jsonl"].count('"seed":4') == 2
    assert "3 seeds" in project.read()


def test_other_data_remake_only_the_runs_that_read_them(project):
    project.edit("data/real/table.csv", "2", "3")
    assert project.command("--stale", "--data", "data").returncode == 1
    assert [line.split()[0] for line in project.command("--data", "data").made] == ["real"] * 3


def test_neither_a_quick_run_nor_one_without_the_data_replaces_a_measurement(project):
    project.edit("bayesacq/__init__.py", "10", "100")
    before = project.stored()
    assert len(project.command("--quick").made) == 2
    assert project.stored() == before
    assert len(project.command().made) == 3
    assert project.stored()["toy.jsonl"] == before["toy.jsonl"]


def test_a_summary_that_reads_the_data_fails_the_quick_run(project):
    project.edit("benchmarks/toy.py", "    means =", "    bench.load('real')\n    means =")
    assert "not in the summary" in project.command("--quick", "--data", "data").stderr


def test_stored_runs_that_no_longer_give_the_tables_are_reported(project):
    project.edit("benchmarks/toy.py", '"built in"', '"another"')
    written = project.command("--write")
    assert written.returncode == 1 and "do not give its tables" in written.stderr
    assert EARLIER in project.read()


@pytest.mark.parametrize(("text", "mark"), [("| 1 |\n", f"{EARLIER} | 1 |"), ("", UNMEASURED)])
def test_a_block_without_stored_runs_keeps_its_text_and_is_marked_once(text, mark):
    page = filled(f"<!-- benchmark: toy -->\n{text}<!-- end -->", {}, ["toy"])
    assert page.splitlines()[1] == mark
    assert filled(page, {}, ["toy"]) == page
