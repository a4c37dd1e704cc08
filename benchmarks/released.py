"""Runs a function under the package as it was at some commit, for comparisons with it."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import cloudpickle

FIRST_RELEASE = "97127d9"  # version 0.1.0
LAST_RELEASE = "1c8137b"
ROOT = Path(__file__).parent.parent
RUNNER = (
    "import pickle, pathlib, sys; job = pathlib.Path(sys.argv[1]);"
    "function, items = pickle.loads(job.read_bytes());"
    "job.write_bytes(pickle.dumps(list(map(function, items))))"
)


def package_at(commit):
    """A folder that holds the package of this commit; for None, today's.

    It is kept, so that what Numba compiles for it is kept too, as it is for today's.
    """
    if commit is None:
        return ROOT
    revision = ["git", "rev-parse", "--verify", f"{commit}^{{commit}}"]
    full_name = subprocess.check_output(revision, cwd=ROOT, text=True).strip()
    if not (folder := ROOT / ".released_cache" / full_name).exists():
        folder.parent.mkdir(exist_ok=True)
        with TemporaryDirectory(dir=folder.parent) as scratch:
            archive = ["git", "archive", "--prefix=draft/", full_name, "bayesacq"]
            files = subprocess.check_output(archive, cwd=ROOT)
            subprocess.run(["tar", "-x"], input=files, cwd=scratch, check=True)
            with suppress(OSError):  # another worker was first
                (Path(scratch) / "draft").rename(folder)
    return folder


def in_turn(seed, quick=False):
    """The names and commits of the last release and of today's package, each first in turn.

    So a drift in the machine's speed favours neither. A `quick` run may be in a shallow clone,
    which has no earlier commit, and takes today's package twice.
    """
    packages = [(LAST_RELEASE, None if quick else LAST_RELEASE), ("now", None)]
    return packages[:: -1 if seed % 2 else 1]


def run_python(commit, *arguments, **environment):
    """What a new process prints, with the package of this commit."""
    package = package_at(commit)
    paths = os.pathsep.join(map(str, [package, ROOT]))  # the latter for today's benchmarks
    environment = os.environ | {"PYTHONPATH": paths} | environment
    command = [sys.executable, "-P", *map(str, arguments)]
    return subprocess.check_output(command, cwd=package, env=environment, text=True)


def map_at(commit, function, items):
    """`function` of each item, in one fresh process with the package of this commit.

    The function is sent by value, so it must be a local one. Items and results hold no object of
    the package.
    """
    with TemporaryDirectory() as folder:
        (job := Path(folder) / "job").write_bytes(cloudpickle.dumps((function, list(items))))
        run_python(commit, "-c", RUNNER, job)
        return cloudpickle.loads(job.read_bytes())
