"""Queries and commands, on one set of threads, caches and models."""

import atexit
import os
import threading
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from . import _native
from ._arguments import Inputs, Place, as_json, as_keywords, assignments, places
from ._errors import FailedRecordingsError, translated
from ._result import Result
from ._waiting import wait

T = TypeVar("T")


class Summary(NamedTuple):
    """A job's folder after a run: its recordings by status, and its rows."""

    ok: int
    empty: int
    failed: int
    rows: int
    new: int
    """The recordings that this run did."""


class Split(NamedTuple):
    """What an export holds of one split."""

    name: str
    files: int
    rows: int
    seconds: float
    bytes: int


class Usage(NamedTuple):
    """The audio files that a session has decoded, and the rows that it has put through a model."""

    decodes: int
    model_calls: int


class Session:
    """Tables, settings and loaded models, which last from one query to the next.

    The arguments are the flags of `earrow sql`. Keyword arguments of the methods that mirror a
    command are its flags: `max_seconds=15` is `--max-seconds 15`.
    """

    def __init__(
        self,
        *,
        threads: int | None = None,
        memory: str | int | None = None,
        device: str = "auto",
        cluster: str | None = None,
    ) -> None:
        self._resources = (threads, None if memory is None else str(memory), device, cluster)
        self._started: _native.Session | None = None
        self._lock = threading.Lock()

    @property
    def _inner(self) -> _native.Session:
        with self._lock, translated():
            if self._started is None:
                self._started = _native.Session(*self._resources)
                _native_sessions.add(self._started)
            return self._started

    def sql(self, query: str, /, **parameters: object) -> Result:
        """Plans a query, in which each `$name` is the keyword argument of that name.

        A value is a number, text, a path, a boolean, None, or a list or dictionary of those. It is
        never read as SQL. Statements such as SET, CREATE VIEW and COPY take effect at once.
        """
        return Result(self._inner, wait(self._inner.sql(query, as_json(parameters))))

    def recipe(self, name: Place, inputs: Inputs, /, **parameters: object) -> Result:
        """Plans a recipe, built in or in a file, as a query that stores nothing."""
        task = self._inner.recipe(os.fspath(name), places(inputs), assignments(parameters))
        return Result(self._inner, wait(task))

    def register(self, name: str, table: Any) -> None:
        """Makes an Arrow table, a data frame or a result the table `name`, in place of any other."""
        import pyarrow

        is_lazy = not hasattr(table, "__arrow_c_stream__") and hasattr(table, "collect")
        rows = pyarrow.table(table.collect() if is_lazy else table)
        with translated():
            # pandas keeps a range index in the metadata, and would give its labels to a query's rows.
            self._inner.register(name, rows.replace_schema_metadata(None))

    def unregister(self, name: str) -> None:
        with translated():
            self._inner.register(name, None)

    def transcribe(
        self,
        inputs: Inputs,
        output: Place,
        *,
        progress: bool = True,
        allow_failed: bool = False,
        **flags: object,
    ) -> Summary:
        """`earrow transcribe`. Once it is done, failed recordings raise, unless `allow_failed`."""
        task = self._inner.transcribe(places(inputs), os.fspath(output), as_keywords(flags))
        return _finish_job("transcribe", task, progress, allow_failed)

    def run(
        self,
        recipe: Place,
        inputs: Inputs,
        output: Place,
        *,
        params: Mapping[str, object] | None = None,
        progress: bool = True,
        allow_failed: bool = False,
        **flags: object,
    ) -> Summary:
        """`earrow run`, with the recipe's parameters in `params`."""
        task = self._inner.run(
            os.fspath(recipe),
            places(inputs),
            os.fspath(output),
            assignments(params or {}),
            as_keywords(flags),
        )
        return _finish_job("run", task, progress, allow_failed)

    def export(
        self,
        source: Place | Result,
        output: Place,
        format: str = "hf",
        *,
        progress: bool = True,
        allow_failed: bool = False,
        **flags: object,
    ) -> list[Split]:
        """`earrow export` of a job's folder, a result, or a query, which may name registered tables."""
        if isinstance(source, Result):
            # The name goes into the dataset's card, so it is the same each time.
            name = "_result"
            self.register(name, source)
            try:
                return self.export(
                    f"SELECT * FROM {name}",
                    output,
                    format,
                    progress=progress,
                    allow_failed=allow_failed,
                    **flags,
                )
            finally:
                self.unregister(name)
        task = self._inner.export(os.fspath(source), os.fspath(output), format, as_keywords(flags))
        splits, failed = wait(task, progress)
        return _unless_failed("export", [Split(*split) for split in splits], failed, allow_failed)

    def report(self, folder: Place, output: Place = "report.html") -> Path:
        """`earrow report`. Gives the file that it wrote."""
        wait(self._inner.report(os.fspath(folder), os.fspath(output)), progress=False)
        return Path(output)

    def usage(self) -> Usage:
        return Usage(*self._inner.usage())


def _finish_job(
    command: str, task: "_native.Task[_native._JobResult]", progress: bool, allow_failed: bool
) -> Summary:
    counts, closing_table = wait(task, progress)
    if closing_table and progress:
        print(closing_table, end="", flush=True)
    summary = Summary(*counts)
    return _unless_failed(command, summary, summary.failed, allow_failed)


def _unless_failed(command: str, summary: T, failed: int, allow_failed: bool) -> T:
    if failed and not allow_failed:
        error = FailedRecordingsError(
            f"{command} is done, but some recordings failed; read_status() has the reasons,"
            " and allow_failed=True goes on without them"
        )
        error.summary = summary
        raise error
    return summary


_native_sessions: "weakref.WeakSet[_native.Session]" = weakref.WeakSet()
_owner = os.getpid()


@atexit.register
def _close_all() -> None:
    """ONNX Runtime must be idle when the process ends. A forked child has no threads to wait for."""
    if os.getpid() == _owner:
        for session in list(_native_sessions):
            session.close()
