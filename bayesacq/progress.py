"""Progress bars for long work. Work that ends within `DELAY` shows nothing."""

import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console, RenderableType
from rich.progress import (
    BarColumn,
    Progress,
    ProgressColumn,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)
from rich.table import Column, Table

DELAY = 2.0  # seconds
REFRESH = 0.25  # seconds between redraws

_outer: ContextVar["_Bars | None"] = ContextVar("bars", default=None)


@contextmanager
def progress(
    what: str, total: float | None = None, show: bool = True
) -> Iterator[Callable[[float], None]]:
    """Show a bar within this context, and yield a function that sets how much is done.

    Bars may nest, and the outermost decides whether they `show`. They go to a terminal's standard
    error or to a notebook, never to a file.
    """
    if (bars := _outer.get()) is None:
        with _display(show), progress(what, total) as update:
            yield update
        return
    task = bars.add_task(what, total=total)
    try:
        yield lambda done: bars.update(task, completed=done)
    finally:
        bars.remove_task(task)


def tracked[A, B](what: str, function: Callable[[A], B], items: Collection[A]) -> list[B]:
    """`[function(item) for item in items]`, with a bar."""
    return collected(what, (function(item) for item in items), len(items))


def collected[A](what: str, pending: Iterator[A], total: int) -> list[A]:
    """`list(pending)`, with a bar."""
    results: list[A] = []
    with progress(what, total) as update:
        for result in pending:
            results.append(result)
            update(len(results))
    return results


class _Bars(Progress):
    def get_renderables(self) -> Iterator[RenderableType]:
        yield self._table()

    def _table(self) -> Table:
        """The bars older than `DELAY`, as a table, which a notebook can show without widgets."""
        return self.make_tasks_table(task for task in self.tasks if (task.elapsed or 0) >= DELAY)

    def refresh(self) -> None:
        """Only the thread of `show_until` draws, so that quick inner bars cost nothing."""

    def show_until(self, finished: threading.Event) -> None:
        if finished.wait(DELAY):
            return
        if not self.console.is_jupyter:
            with self.live:
                finished.wait()
            return
        from IPython.display import display  # Rich's own way would need ipywidgets

        output = display(self._table(), display_id=True)
        while not finished.wait(REFRESH):
            output.update(self._table())
        output.update({"text/plain": "", "text/html": ""}, raw=True)


def _columns(width: int) -> list[ProgressColumn]:
    """A bar's parts for this width. Text is cropped, since not every terminal has an ellipsis."""

    def cropped() -> Column:
        return Column(no_wrap=True, overflow="crop")

    remaining = [TimeRemainingColumn(table_column=cropped())] if width >= 60 else []
    return [
        TextColumn("{task.description}", markup=False, table_column=cropped()),
        BarColumn(),
        TaskProgressColumn(table_column=cropped()),
        *remaining,
        TimeElapsedColumn(cropped()),
    ]


@contextmanager
def _display(show: bool) -> Iterator[None]:
    console = Console(stderr=True)
    bars = _Bars(
        *_columns(console.width),
        console=console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=1 / REFRESH,
    )
    finished = threading.Event()
    painter = threading.Thread(target=bars.show_until, args=[finished], daemon=True)
    token = _outer.set(bars)
    try:
        is_open = not getattr(console.file, "closed", False)
        if show and (console.is_jupyter or (console.is_terminal and is_open)):
            painter.start()
        yield
    finally:
        _outer.reset(token)
        finished.set()
        if painter.is_alive():
            painter.join()
