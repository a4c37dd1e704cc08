"""How work is spread: blocks over this machine's cores, tasks over an executor."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any
from uuid import uuid4

import cloudpickle
from threadpoolctl import ThreadpoolController

_local = threading.local()


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that it is found too)

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """Take BLAS's threads for `map_blocks`.

    NumPy and SciPy each bring a pool of spinning threads, and on small matrices the two fight.
    """
    if hasattr(_local, "threads"):
        yield
        return
    _local.threads = max((pool["num_threads"] for pool in _blas().info()), default=1)
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        del _local.threads


def blocks(count: int, size: int) -> list[slice]:
    """Slices of at most `size` that cover `count` things."""
    size = max(size, 1)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def map_blocks[A, B](function: Callable[[A], B], parts: Sequence[A]) -> list[B]:
    """Apply `function` to each part, on the threads that `serial_blas` took."""
    threads = min(getattr(_local, "threads", 1), len(parts))
    if threads <= 1:
        return [function(part) for part in parts]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, parts))


def map_tasks[A, B](function: Callable[[A], B], tasks: Iterable[A], executor: Any) -> Iterator[B]:
    """Results in order: here, or on a `concurrent.futures` executor or a dask client."""
    if executor is None:
        yield from map(function, tasks)
        return
    # Models and priors do not survive plain pickle.
    payload = cloudpickle.dumps(function)
    # A name of its own, or dask would take a random task for pure, and reuse a like one's result.
    futures = [
        executor.submit(_run, payload, cloudpickle.dumps(task), uuid4().hex) for task in tasks
    ]
    try:
        yield from (future.result() for future in futures)
    finally:
        for future in futures:
            future.cancel()


def _run(function: bytes, task: bytes, name: str) -> Any:
    with _blas().limit(limits=1):  # the executor decides how many cores are busy
        return cloudpickle.loads(function)(cloudpickle.loads(task))
