import numpy as np
from distributed import Client

from bayesacq.parallel import map_tasks


def test_dask_runs_like_tasks_apart():
    with Client(processes=False, n_workers=1, dashboard_address=None) as client:
        assert len(set(map_tasks(lambda _: np.random.default_rng().random(), [0] * 3, client))) == 3
