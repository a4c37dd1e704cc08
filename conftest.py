"""Settings for all tests, and the names that the docstrings' examples use."""

import os

import pytest

# The two test processes have a core each.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture(autouse=True)
def example_names(request):
    """Each example gets a fresh study, in an empty directory. docs/api.md shows this set-up."""
    if not isinstance(request.node, pytest.DoctestItem):
        return
    from tests.examples import names

    request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
    request.getfixturevalue("doctest_namespace").update(names())
