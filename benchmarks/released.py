"""Runs a function under the package as it was released, for comparisons with it."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import cloudpickle

COMMIT = "97127d9"
RUNNER = (
    "import pickle, pathlib; job = pathlib.Path('job');"
    "function, items = pickle.loads(job.read_bytes());"
    "job.write_bytes(pickle.dumps(list(map(function, items))))"
)


def map_released(function, items):
    """`function` of each item, in one fresh process.

    The function is sent by value, so it must be a local one. Items and results hold no object of
    the package.
    """
    root = Path(__file__).parent.parent
    with TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", COMMIT, "bayesacq"], cwd=root)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        job = Path(folder) / "job"
        job.write_bytes(cloudpickle.dumps((function, list(items))))
        environment = os.environ | {"PYTHONPATH": folder}
        subprocess.run([sys.executable, "-c", RUNNER], cwd=folder, env=environment, check=True)
        return cloudpickle.loads(job.read_bytes())
