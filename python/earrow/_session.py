"""Queries and commands, on one set of threads, caches and models."""

import atexit
import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Mapping
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, TypeVar, cast

from . import _native
from ._arguments import Inputs, Place, as_json, as_keywords, assignments, places
from ._errors import FailedRecordingsError, InvalidError, translated
from ._functions import SQL_TYPES, over_tables
from ._result import Result
from ._summaries import Change, History, Split, Summary, Unmatched, Usage
from ._tables import Table, as_arrow, is_table
from ._waiting import wait

T = TypeVar("T")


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
        self._scratch: list[tempfile.TemporaryDirectory[str]] = []

    @property
    def _inner(self) -> _native.Session:
        with self._lock, translated():
            if self._started is None:
                self._started = _native.Session(*self._resources)
                _native_sessions.add(self._started)
            return self._started

    def _places(self, inputs: Inputs | Table, folder: Place | None = None) -> list[str]:
        """The paths of `inputs`. A table is saved in a job's `folder`, or else for this session."""
        if not is_table(inputs):
            return places(cast(Inputs, inputs))
        if folder is None:
            self._scratch.append(tempfile.TemporaryDirectory(prefix="earrow-"))
            folder = self._scratch[-1].name
        return [wait(self._inner.save_as_input(as_arrow(inputs), os.fspath(folder)))]

    def sql(self, query: str, /, **parameters: object) -> Result:
        """Plans a query, in which each `$name` is the keyword argument of that name.

        A value is a number, text, a path, a boolean, None, or a list or dictionary of those. It is
        never read as SQL. Statements such as SET, CREATE VIEW and COPY take effect at once.
        """
        return Result(self._inner, wait(self._inner.sql(query, as_json(parameters))))

    def recipe(self, name: Place, inputs: Inputs | Table, /, **parameters: object) -> Result:
        """Plans a recipe, built in or in a file, as a query that stores nothing."""
        task = self._inner.recipe(os.fspath(name), self._places(inputs), assignments(parameters))
        return Result(self._inner, wait(task))

    def register(self, name: str, table: Any) -> None:
        """Makes an Arrow table, a data frame or a result the table `name`, in place of any other."""
        rows = as_arrow(table)
        with translated():
            self._inner.register(name, rows)

    def unregister(self, name: str) -> None:
        with translated():
            self._inner.register(name, None)

    def create_function(
        self,
        name: str,
        function: Callable[[list[Any]], Any],
        returns: object,
        *,
        sample_rate: int = 16000,
        batch_size: int = 16,
    ) -> None:
        """Makes `function` the SQL function `name(audio)`, in queries, jobs and exports.

        It gets a list of up to `batch_size` float32 NumPy arrays, mono at `sample_rate`, and returns
        a value for each. `returns` is their type: bool, int, float, str, a SQL type such as
        "FLOAT[]", or an Arrow type.
        """
        import pyarrow

        if not isinstance(returns, pyarrow.DataType):
            sql_type = SQL_TYPES.get(returns, returns)
            if not isinstance(sql_type, str):
                raise InvalidError(f"returns must be a Python, SQL or Arrow type, not {returns!r}")
            returns = self.sql(f"SELECT CAST(NULL AS {sql_type})").schema.field(0).type
        if batch_size < 1:
            raise InvalidError("batch_size must be at least 1")
        no_values = pyarrow.schema({"value": returns}).empty_table()
        with translated():
            call = over_tables(function, returns)
            self._inner.create_function(name, call, no_values, sample_rate, batch_size)

    def transcribe(
        self,
        inputs: Inputs | Table,
        output: Place,
        *,
        progress: bool = True,
        allow_failed: bool = False,
        **flags: object,
    ) -> Summary:
        """`earrow transcribe`. Once it is done, failed recordings raise, unless `allow_failed`."""
        task = self._inner.transcribe(
            self._places(inputs, output), os.fspath(output), as_keywords(flags)
        )
        return _finish_job("transcribe", task, progress, allow_failed)

    def run(
        self,
        recipe: Place,
        inputs: Inputs | Table,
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
            self._places(inputs, output),
            os.fspath(output),
            assignments(params or {}),
            as_keywords(flags),
        )
        return _finish_job("run", task, progress, allow_failed)

    def export(
        self,
        source: Place | Table,
        output: Place,
        format: str = "hf",
        *,
        progress: bool = True,
        allow_failed: bool = False,
        **flags: object,
    ) -> list[Split]:
        """`earrow export` of a job's folder, a table, or a query, which may name registered tables."""
        if not isinstance(source, str | os.PathLike):
            # The name goes into the dataset's card, so it is the same each time.
            name = "_result"
            self.register(name, wait(self._inner.with_references(as_arrow(source))))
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

    def report(
        self,
        folder: Place | Table,
        output: Place = "report.html",
        *,
        progress: bool = True,
        **flags: object,
    ) -> Path:
        """`earrow report` on a job's folder, a corpus or a table. Gives the file that it wrote."""
        [source] = self._places(folder)
        wait(self._inner.report(source, os.fspath(output), as_keywords(flags)), progress)
        return Path(output)

    def correct(self, folder: Place, fixes: Place | Table) -> int:
        """`earrow correct`, from a file or a table. Gives the number of rows that have changed."""
        given = os.fspath(fixes) if isinstance(fixes, str | os.PathLike) else as_arrow(fixes)
        return wait(self._inner.correct(os.fspath(folder), given), progress=False)

    def relabel(
        self, folder: Place, where: str, model: Place, *, progress: bool = True, **flags: object
    ) -> int:
        """`earrow relabel`. Gives the number of rows that it transcribed."""
        task = self._inner.relabel(os.fspath(folder), where, os.fspath(model), as_keywords(flags))
        return wait(task, progress)

    def remove(
        self, folder: Place, where: str | None = None, *, missing: bool = False, yes: bool = False
    ) -> int:
        """`earrow remove`. Unless `yes`, it raises and says what it would remove.

        Gives the number of recordings that it removed.
        """
        if (where is None) != missing:
            raise InvalidError("remove takes either where or missing=True")
        return wait(self._inner.remove(os.fspath(folder), where, yes), progress=False)

    def history(self, folder: Place) -> History:
        """`earrow history`."""
        changes, unmatched = wait(self._inner.history(os.fspath(folder)))
        return History(
            [
                Change(number, datetime.fromtimestamp(time, timezone.utc), *rest)
                for number, time, *rest in changes
            ],
            [Unmatched(*fix) for fix in unmatched],
        )

    def undo(self, folder: Place, change: int | None = None) -> int:
        """`earrow undo`. Gives the number of the change that it took back."""
        return wait(self._inner.undo(os.fspath(folder), change), progress=False)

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
