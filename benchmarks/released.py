"""Runs a function under the package as it was released, for comparisons with it."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import cloudpickle

COMMIT = "97127d9"
ROOT = Path(__file__).parent.parent
RUNNER = (
    "import pickle, pathlib; job = pathlib.Path('job');"
    "function, items = pickle.loads(job.read_bytes());"
    "job.write_bytes(pickle.dumps(list(map(function, items))))"
)


@contextmanager
def released_package():
    """A folder that holds the released package."""
    archive = subprocess.check_output(["git", "archive", COMMIT, "bayesacq"], cwd=ROOT)
    with TemporaryDirectory() as folder:
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        yield Path(folder)


def run_python(package, *arguments, timeout=None, **environment):
    """What a new process prints, with the package in this folder."""
    environment = os.environ | {"PYTHONPATH": str(package)} | environment
    command = [sys.executable, "-P", *map(str, arguments)]
    return subprocess.check_output(
        command, cwd=package, env=environment, text=True, timeout=timeout
    )


def map_released(function, items):
    """`function` of each item, in one fresh process.

    The function is sent by value, so it must be a local one. Items and results hold no object of
    the package.
    """
    with released_package() as folder:
        (job := folder / "job").write_bytes(cloudpickle.dumps((function, list(items))))
        run_python(folder, "-c", RUNNER)
        return cloudpickle.loads(job.read_bytes())
