import pytest


@pytest.fixture
def interpreted():
    """Skips Numba, for a graph that would take longer to compile than its test takes to run."""
    import pytensor

    mode = pytensor.compile.Mode("py", "fast_run").excluding("fusion")
    with pytensor.config.change_flags(mode=mode):
        yield


@pytest.fixture
def path(tmp_path):
    """Where a journal may be written."""
    return tmp_path / "study.jsonl"
