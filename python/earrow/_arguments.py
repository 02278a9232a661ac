"""From Python's values to a query's parameters and a command's flags."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ._errors import InvalidError

Place = str | os.PathLike[str]
Inputs = Place | Iterable[Place]

# Given once for each pair. Any other flag takes its items with commas between them.
REPEATED = {"map_root"}
# Options of `transcribe()` that the command only has a flag to turn off.
ON_BY_DEFAULT = {"fallback", "speech_check"}


def places(inputs: Inputs) -> list[str]:
    if isinstance(inputs, str | os.PathLike):
        return [os.fspath(inputs)]
    return [os.fspath(place) for place in inputs]


def as_json(parameters: Mapping[str, object]) -> str:
    def convert(value: Any) -> object:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if hasattr(value, "tolist"):
            return value.tolist()
        if isinstance(value, set | frozenset | range):
            return sorted(value)
        raise TypeError(f"a parameter cannot be a {type(value).__name__}; register() takes tables")

    try:
        return json.dumps(parameters, default=convert, allow_nan=False)
    except ValueError as error:
        raise InvalidError(f"a parameter has no form in SQL: {error}") from None


def as_text(value: object) -> str:
    """A value as it would be typed."""
    if isinstance(value, bool):
        return str(value).lower()
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def assignments(values: Mapping[str, object]) -> list[tuple[str, str]]:
    return [(name, as_text(value)) for name, value in values.items() if value is not None]


def as_flags(flags: Mapping[str, object]) -> Iterator[str]:
    """Each is joined to its value, which can then never be taken for a flag."""
    for name, value in flags.items():
        if name in ON_BY_DEFAULT and isinstance(value, bool):
            name, value = f"no_{name}", not value
        flag = "--" + name.replace("_", "-")
        if value is True:
            yield flag
        elif isinstance(value, Mapping):
            pairs = [f"{as_text(key)}={as_text(item)}" for key, item in value.items()]
            for text in pairs if name in REPEATED else [",".join(pairs)]:
                yield f"{flag}={text}"
        elif isinstance(value, list | tuple):
            yield f"{flag}={','.join(map(as_text, value))}"
        elif value is not None and value is not False:
            yield f"{flag}={as_text(value)}"
