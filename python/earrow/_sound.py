"""The sound behind a result's audio references: as samples, and as a Hugging Face dataset."""

from __future__ import annotations

import functools
import tempfile
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from . import _native
from ._errors import translated
from ._tables import ArrowStream
from ._waiting import wait

if TYPE_CHECKING:
    import datasets
    import pyarrow


def audio_columns(schema: pyarrow.Schema) -> list[str]:
    """The names of the columns of audio references, with `audio` first."""
    import pyarrow

    names = [
        field.name
        for field in schema
        if pyarrow.types.is_struct(field.type)
        and {"uri", "fingerprint"} <= {part.name for part in field.type}
    ]
    return sorted(names, key=lambda name: name != "audio")


def select(session: _native.Session, rows: ArrowStream, columns: list[str]) -> _native.Query:
    """Plans `SELECT columns FROM rows`, and leaves no table in the session."""
    name = f"_rows_{uuid.uuid4().hex}"
    with translated():
        session.register(name, rows)
    try:
        return wait(session.sql(f"SELECT {', '.join(columns)} FROM {name}", "{}"))
    finally:
        session.register(name, None)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def encoded_columns(schema: pyarrow.Schema, sample_rate: int | None) -> list[str]:
    """A SELECT list that has a file's bytes in place of each audio reference."""
    audio = audio_columns(schema)
    options = "" if sample_rate is None else f", {{sample_rate: {int(sample_rate)}}}"
    return [
        f"encode_audio({quoted(name)}{options}) AS {quoted(name)}"
        if name in audio
        else quoted(name)
        for name in schema.names
    ]


def as_dataset(
    schema: pyarrow.Schema,
    audio: list[str],
    sample_rate: int | None,
    batches: Iterable[pyarrow.RecordBatch],
) -> datasets.Dataset:
    """A dataset of `batches`, whose columns `audio` hold files. It is mapped from a temporary file."""
    import datasets
    import pyarrow

    plain = pyarrow.schema(field.with_type(_without_views(field.type)) for field in schema)
    features = datasets.Features.from_arrow_schema(plain)
    features.update({name: datasets.Audio(sampling_rate=sample_rate) for name in audio})
    path = Path(_scratch().name, f"{uuid.uuid4().hex}.arrow")
    with pyarrow.ipc.new_stream(path, features.arrow_schema) as file:
        for batch in batches:
            file.write_batch(batch.cast(features.arrow_schema))
    return datasets.Dataset.from_file(str(path))


def _without_views(kind: pyarrow.DataType) -> pyarrow.DataType:
    """`kind` in the types that every version of `datasets` has."""
    import pyarrow

    if pyarrow.types.is_dictionary(kind):
        return _without_views(kind.value_type)
    if pyarrow.types.is_struct(kind):
        return pyarrow.struct(field.with_type(_without_views(field.type)) for field in kind)
    if pyarrow.types.is_list(kind) or pyarrow.types.is_large_list(kind):
        return pyarrow.list_(_without_views(kind.value_type))
    views = {pyarrow.string_view(): pyarrow.string(), pyarrow.binary_view(): pyarrow.binary()}
    return views.get(kind, kind)


@functools.cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    """A folder that lasts as long as the process, since datasets that are derived share its files."""
    return tempfile.TemporaryDirectory(prefix="earrow-")
