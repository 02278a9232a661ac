"""Calling a user's function for SQL."""

from __future__ import annotations

import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pyarrow

    from ._tables import ArrowStream

SQL_TYPES: dict[object, str] = {bool: "BOOLEAN", int: "BIGINT", float: "DOUBLE", str: "TEXT"}


def over_tables(
    function: Callable[[list[Any]], Any], returns: pyarrow.DataType
) -> Callable[[ArrowStream], pyarrow.Table]:
    """`function`, from a table with a list of samples in each row to a table of its values."""
    import pyarrow

    def call(clips: ArrowStream) -> pyarrow.Table:
        lists = pyarrow.table(clips).column(0)
        arrays = [clip.values.to_numpy(zero_copy_only=False, writable=True) for clip in lists]
        try:
            values = function(arrays)
            if isinstance(values, str | bytes | dict) or not hasattr(values, "__iter__"):
                raise TypeError(f"it must return a value for each clip, not {values!r:.60}")
            # A tensor or an array may hold the whole batch, or each clip's value.
            plain = [value.tolist() if hasattr(value, "tolist") else value for value in values]
            return pyarrow.table({"value": pyarrow.array(plain, returns)})
        except Exception as error:  # noqa: BLE001
            user_frames = error.__traceback__ and error.__traceback__.tb_next
            lines = traceback.format_exception(type(error), error, user_frames)
            raise RuntimeError("".join(lines).strip()) from None

    return call
