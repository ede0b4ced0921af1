"""Progress bars on standard error, if it is a terminal. Nested bars share one display."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from smadbench.errors import sanitize_text

if TYPE_CHECKING:
    from rich.progress import Progress

_active_displays: list[Progress] = []  # at most one


def _is_worker_process() -> bool:
    multiprocessing = sys.modules.get("multiprocessing")  # a worker has imported it; the main process need not
    return bool(multiprocessing and multiprocessing.parent_process())


@contextmanager
def show_progress(title: str) -> Iterator[Callable[[int, int], None]]:
    """Show a progress bar within the block, except in a worker process.

    Parameters
    ----------
    title
        Plain text beside the bar.

    Yields
    ------
    callable
        Updates the bar, given the numbers of completed and of total steps.
    """
    if not sys.stderr.isatty() or _is_worker_process():
        yield lambda completed, total: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import MofNCompleteColumn, Progress

    with ExitStack() as stack:
        if not _active_displays:
            columns = (*Progress.get_default_columns(), MofNCompleteColumn())
            display = Progress(*columns, console=Console(stderr=True), transient=True)
            _active_displays.append(stack.enter_context(display))
            stack.callback(_active_displays.clear)
        [display] = _active_displays
        task_id = display.add_task(escape(sanitize_text(title)), total=None)
        stack.callback(display.remove_task, task_id)
        yield lambda completed, total: display.update(task_id, completed=completed, total=total)
