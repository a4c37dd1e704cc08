"""How work is spread: blocks over this machine's cores, tasks over an executor."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any
from uuid import uuid4

import cloudpickle
import numba
from threadpoolctl import ThreadpoolController

from bayesacq.progress import collected

FEW_PARTS = 8  # up to this many, `map_blocks` shows no progress bar

_local = threading.local()


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that it is found too)

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """Within this, BLAS runs on one thread, and `map_blocks` uses as many as BLAS had.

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


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a loop with Numba, without the GIL, and cached if a folder can be written."""
    options = {"nogil": True, "fastmath": {"reassoc", "contract", "nsz"}}
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:
        return numba.njit(function, **options)


def blocks(count: int, size: int) -> list[slice]:
    """Slices of at most `size` that cover `count` things."""
    size = max(size, 1)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def map_blocks[A, B](function: Callable[[A], B], parts: Sequence[A], what: str = "") -> list[B]:
    """Apply `function` to each part, on the threads that `serial_blas` took.

    `what` names a progress bar. An interrupt waits only for the parts that are running.
    """
    threads = min(getattr(_local, "threads", 1), len(parts))
    with ExitStack() as stack:
        results: Iterator[B] = map(function, parts)
        if threads > 1:
            pool = ThreadPoolExecutor(threads)
            stack.callback(pool.shutdown, cancel_futures=True)
            results = pool.map(function, parts)
        if what and len(parts) > FEW_PARTS:
            return collected(what, results, len(parts))
        return list(results)


def map_tasks[A, B](function: Callable[[A], B], tasks: Iterable[A], executor: Any) -> Iterator[B]:
    """`map`, in this process or on a `concurrent.futures` executor or a dask client."""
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
