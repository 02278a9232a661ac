"""Data frames, results and arrays of samples, on their way into Arrow."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from ._errors import InvalidError

if TYPE_CHECKING:
    import pyarrow


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Table: TypeAlias = ArrowStream | Mapping[str, Any] | list[dict[str, Any]]


def is_table(value: object) -> bool:
    """Whether `value` is rows, and not a path or several."""
    if isinstance(value, list):
        return bool(value) and isinstance(value[0], Mapping)
    if isinstance(value, str | os.PathLike):
        return False
    # A series has Arrow's stream too, and is a sequence of paths.
    return isinstance(value, Mapping) or any(
        hasattr(type(value), name) for name in ("columns", "schema")
    )


def as_arrow(table: Any) -> pyarrow.Table:
    import pyarrow

    if isinstance(table, list):
        return pyarrow.Table.from_pylist(table)
    is_lazy = not hasattr(table, "__arrow_c_stream__") and hasattr(table, "collect")
    # pandas keeps a range index in the metadata, and would give its labels to a query's rows.
    return pyarrow.table(table.collect() if is_lazy else table).replace_schema_metadata(None)


def audio(samples: Any, sample_rate: int) -> dict[str, Any]:
    """One channel's samples as a cell of a table's column `audio`, or as a query's parameter.

    Floating-point samples have a full scale of 1, and integers that of their type.
    """
    import numpy

    array = numpy.atleast_1d(numpy.asarray(samples).squeeze())
    if array.ndim != 1:
        raise InvalidError(f"audio takes one channel, and the samples have the shape {array.shape}")
    if array.dtype in (numpy.int16, numpy.int32):
        array = array / -float(numpy.iinfo(array.dtype).min)
    elif array.dtype.kind != "f":
        raise InvalidError(f"samples are floating-point numbers, int16 or int32, not {array.dtype}")
    return {"array": array.astype(numpy.float32), "sampling_rate": int(sample_rate)}
