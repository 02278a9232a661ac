"""Waiting for work in the library, while passing on what it says and watching for Ctrl-C."""

from __future__ import annotations

import contextlib
import logging
import sys
import time
from typing import Any, TypeVar

from . import _native
from ._errors import translated

T = TypeVar("T")

STEP_SECONDS = 0.1
# What a stopped job gets to commit its finished work before Python goes on.
STOP_SECONDS = 1.5
# Between lines of progress where one cannot be redrawn, as in a log file.
LOG_SECONDS = 30

logger = logging.getLogger("earrow")


def wait(task: _native.Task[T], progress: bool = True) -> T:
    screen = Screen(progress)
    try:
        with translated():
            while not (done := task.wait(STEP_SECONDS)):
                screen.relay(task.messages())
        return done[0]
    except KeyboardInterrupt:
        task.stop()
        with contextlib.suppress(_native.Failure):
            task.wait(STOP_SECONDS)
        raise
    finally:
        task.stop()
        screen.relay(task.messages())
        screen.draw("")


class Screen:
    """Standard error, or a notebook's cell, with one line of progress that is redrawn."""

    def __init__(self, shows_progress: bool) -> None:
        self.shows_progress = shows_progress
        shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
        self.in_notebook = hasattr(shell, "kernel")
        self.line = ""
        self.logged = time.monotonic()
        self.display: Any = None

    def relay(self, messages: list[tuple[str, str]]) -> None:
        for kind, text in messages:
            if kind == "progress" and self.shows_progress:
                self.draw(text)
            elif kind == "warning":
                self.draw("")
                logger.warning(text)
            elif self.shows_progress:
                self.draw("")
                # A notebook paints standard error red.
                file = sys.stdout if self.in_notebook else sys.stderr
                print(text.rstrip("\n"), file=file, flush=True)

    def draw(self, line: str) -> None:
        if line == self.line:
            return
        if self.in_notebook:
            from IPython.display import display

            self.display = self.display or display({}, raw=True, display_id=True)
            self.display.update({"text/plain": line}, raw=True)
        elif sys.stderr.isatty():
            print(f"\r{'':{len(self.line)}}\r{line}", end="", file=sys.stderr, flush=True)
        elif line and time.monotonic() - self.logged >= LOG_SECONDS:
            self.logged = time.monotonic()
            print(line, file=sys.stderr, flush=True)
        self.line = line
