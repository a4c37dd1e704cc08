import os

import pytest

# The two test processes have a core each.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture
def interpreted():
    """Skips Numba, for a graph that would take longer to compile than its test takes to run."""
    import pytensor

    mode = pytensor.compile.Mode("py", "fast_run").excluding("fusion")
    with pytensor.config.change_flags(mode=mode):
        yield
