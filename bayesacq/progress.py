"""A progress bar for long work, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn


@contextmanager
def progress(what: str, total: float | None, show: bool) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes how much is done."""
    console = Console(stderr=True)
    visible = show and (console.is_terminal or console.is_jupyter)
    columns = *Progress.get_default_columns(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not visible) as bar:
        task = bar.add_task(what, total=total)
        yield lambda done: bar.update(task, completed=done)
