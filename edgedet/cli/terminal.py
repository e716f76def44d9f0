"""What goes to stderr: progress and failures."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any

import typer
from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn
from rich.progress import Progress as Bars
from rich.text import Text

from edgedet.errors import EdgedetError
from edgedet.escaping import printable
from edgedet.progress import Progress

INTERRUPTED = 130
LOG_EVERY_SECONDS = 10.0


def is_leader() -> bool:
    """Of the processes that torchrun starts, one speaks for all."""
    return "TORCHELASTIC_RUN_ID" not in os.environ or os.environ["RANK"] == "0"


def plain_console(stderr: bool = False) -> Console:
    """Names from users' files stay text, and paths stay on one line."""
    return _PlainConsole(stderr=stderr, markup=False, emoji=False, highlight=False)


class _PlainConsole(Console):
    def render_str(self, text: str, **options: Any) -> Text:
        return super().render_str("\n".join(map(printable, text.split("\n"))), **options)


@contextmanager
def failures_explained() -> Iterator[None]:
    """Expected failures become a line or two. Our own bugs keep their tracebacks."""
    try:
        yield
    except (EdgedetError, OSError, KeyboardInterrupt) as error:
        if isinstance(error, EdgedetError):
            message, status = f"Error: {error}", error.exit_status
        elif isinstance(error, OSError):
            message, status = f"Error: {error}. Check the path, its permissions and the disk.", 1
        else:
            message, status = "Interrupted.", INTERRUPTED
        for line in (message, *getattr(error, "__notes__", ())):
            plain_console(stderr=True).print(line, style="red", soft_wrap=True)
        raise typer.Exit(status) from error


@contextmanager
def progress_display() -> Iterator[Progress]:
    console = plain_console(stderr=True)
    bars = Bars(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=None),
        TaskProgressColumn(),
        TextColumn("{task.fields[status]}", markup=False),
        console=console,
        transient=True,
        # A refresh thread would run in the middle of timed calls.
        auto_refresh=False,
        redirect_stdout=False,
    )
    if console.is_terminal:
        with bars:
            yield _Display(bars, seconds_between=0.1)
    else:
        yield _Display(bars, seconds_between=LOG_EVERY_SECONDS)


class _Display:
    """One live bar on a terminal, and a line now and then in a log."""

    def __init__(self, bars: Bars, seconds_between: float) -> None:
        self._bars, self._seconds_between = bars, seconds_between
        self._bar = bars.add_task("Starting", total=1, status="")
        self._task = ""
        self._started = self._shown = monotonic()

    def __call__(self, task: str, done: float, detail: str = "") -> None:
        now, console = monotonic(), self._bars.console
        is_new = task != self._task
        if is_new:
            self._task, self._started, self._shown = task, now, now
        elapsed = now - self._started
        if done >= 1 and detail:
            console.print(f"{task}: {_clock(elapsed)}, {detail}", style="dim")
        elif now - self._shown >= self._seconds_between or (is_new and console.is_terminal):
            self._shown = now
            left = f"{_clock(elapsed * (1 - done) / done)} left" if done and not is_new else ""
            status = ", ".join(filter(None, [left, detail]))
            if console.is_terminal:
                self._bars.update(
                    self._bar,
                    description=printable(task),
                    completed=done,
                    status=status,
                    refresh=True,
                )
            else:
                console.print(f"{task}: {done:.0%} {status}".rstrip(), soft_wrap=True)


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}:{rest:02}"
