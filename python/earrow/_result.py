"""A query's rows, which are computed when they are first needed."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

from . import _native, _sound
from ._errors import InvalidError, translated
from ._waiting import wait

if TYPE_CHECKING:
    import datasets
    import numpy
    import pandas
    import polars
    import pyarrow

SHOWN_ROWS = 10
CELL_CHARACTERS = 60
# Iterating keeps this much of what it has passed, for later uses of the result.
KEPT_BYTES = 256 << 20


class Result:
    """The rows of a query. Showing it, converting it and iterating over it share one run."""

    def __init__(
        self, session: _native.Session, query: _native.Query, source: Result | None = None
    ) -> None:
        self._session = session
        self._query = query
        self._run: Run = source._run if source else Run(query)
        self._limit: int | None = None

    @property
    def schema(self) -> pyarrow.Schema:
        """The columns, which are known without running anything."""
        import pyarrow

        return pyarrow.table(self._query.no_rows()).schema

    def head(self, rows: int = SHOWN_ROWS) -> Result:
        """The first `rows` rows. The query runs no further than they need."""
        if rows < 0:
            raise ValueError("rows cannot be negative")
        head = Result(self._session, self._query, self)
        head._limit = rows if self._limit is None else min(rows, self._limit)
        return head

    def to_arrow(self) -> pyarrow.Table:
        return self._first(self._limit)

    def to_pandas(self) -> pandas.DataFrame:
        return self.to_arrow().to_pandas()

    def to_polars(self) -> polars.DataFrame:
        import polars

        return polars.DataFrame(self.to_arrow())

    def to_dataset(self, sample_rate: int | None = None) -> datasets.Dataset:
        """All rows as a Hugging Face dataset. Each clip is cut, and its column is an `Audio`.

        The clips are mono, and have their sources' rates unless `sample_rate` is given.
        """
        columns = _sound.encoded_columns(self.schema, sample_rate)
        schema = self._select(self.schema.empty_table(), columns).schema
        batches = (cut for batch in self for cut in self._select(batch, columns))
        return _sound.as_dataset(schema, _sound.audio_columns(self.schema), sample_rate, batches)

    def samples(
        self, row: int = 0, sample_rate: int = 16000, column: str | None = None
    ) -> numpy.ndarray:
        """The sound of one row as mono float32 samples. The query runs no further than that row."""
        names = _sound.audio_columns(self.schema)
        if not names or column not in (None, *names):
            raise InvalidError(
                f"the columns of audio are {names}" if names else "no column is audio"
            )
        rows = (self if row < 0 else self.head(row + 1)).to_arrow()
        if not -rows.num_rows <= row < rows.num_rows:
            raise IndexError(f"there is no row {row} among {rows.num_rows}")
        call = f"samples({_sound.quoted(column or names[0])}, {int(sample_rate)})"
        [cell] = self._select(rows.slice(row % rows.num_rows, 1), [call]).to_arrow().column(0)
        if not cell.is_valid:
            raise InvalidError(f"row {row} has no audio")
        samples: numpy.ndarray = cell.values.to_numpy(zero_copy_only=False, writable=True)
        return samples

    def _select(self, rows: pyarrow.Table | pyarrow.RecordBatch, columns: list[str]) -> Result:
        return Result(self._session, _sound.select(self._session, rows, columns))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def __iter__(self) -> Iterator[pyarrow.RecordBatch]:
        """The batches as they come, in bounded memory.

        After more than 256 MB of them, another use of the result runs the query again.
        """
        if self._limit is not None:
            yield from self.to_arrow().to_batches()
        else:
            yield from self._run.batches(KEPT_BYTES)

    def __repr__(self) -> str:
        rows, caption = self._shown()
        with translated():
            return _native.text(rows, CELL_CHARACTERS) + caption if rows.num_columns else ""

    def _repr_html_(self) -> str:
        rows, caption = self._shown()
        return wait(self._session.html(rows, caption)) if rows.num_columns else ""

    def _shown(self) -> tuple[pyarrow.Table, str]:
        most = SHOWN_ROWS if self._limit is None else self._limit
        rows = self._first(most + 1)
        if rows.num_rows > most:
            return rows.slice(0, most), f"the first {most:,} rows"
        return rows, "1 row" if rows.num_rows == 1 else f"{rows.num_rows:,} rows"

    def _first(self, rows: int | None) -> pyarrow.Table:
        import pyarrow

        batches, count = [], 0
        for batch in self._run.batches(None):
            batches.append(batch)
            count += batch.num_rows
            if rows is not None and count >= rows:
                break
        table = pyarrow.Table.from_batches(batches) if batches else self.schema.empty_table()
        return table.slice(0, rows)


class Run:
    """One run of a query: the batches that it has given, and the stream of the rest."""

    def __init__(self, query: _native.Query) -> None:
        self.query = query
        self.lock = threading.Lock()
        self.reset()

    def reset(self) -> None:
        self.kept: list[pyarrow.RecordBatch] = []
        self.bytes = 0
        self.stream: _native.Stream | None = None
        self.is_done = False

    def batches(self, most_bytes: int | None) -> Iterator[pyarrow.RecordBatch]:
        """All batches. Once over `most_bytes` are kept, this takes the stream for itself."""
        kept, position, own = self.kept, 0, None
        while True:
            with self.lock:
                if position == len(kept):
                    if kept is not self.kept:
                        raise RuntimeError("another use of this result has stopped its query")
                    if most_bytes is not None and self.bytes > most_bytes and self.stream:
                        own = self.stream
                        self.reset()
                        break
                    if not self.advance():
                        return
            yield kept[position]
            position += 1
        del kept
        while (batch := next_batch(own)) is not None:
            yield batch

    def advance(self) -> bool:
        """Keeps one more batch, if there is any."""
        if self.is_done:
            return False
        try:
            self.stream = self.stream or wait(self.query.start())
            batch = next_batch(self.stream)
        except BaseException:
            self.reset()
            raise
        if batch is None:
            self.stream, self.is_done = None, True
            return False
        self.kept.append(batch)
        self.bytes += batch.nbytes
        return True


def next_batch(stream: _native.Stream) -> pyarrow.RecordBatch | None:
    import pyarrow

    while (rows := wait(stream.next())) is not None:
        batch = pyarrow.RecordBatchReader.from_stream(rows).read_next_batch()
        if batch.num_rows:
            return batch
    return None
