"""From Python's values to a query's parameters and a command's options."""

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

from ._errors import InvalidError

Place = str | os.PathLike[str]
Inputs = Place | Iterable[Place]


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


def as_keywords(flags: Mapping[str, object]) -> dict[str, bool | list[str]]:
    """Each value that is not None, as a switch or as the texts of its items."""

    def convert(value: object) -> bool | list[str]:
        if isinstance(value, bool):
            return value
        if isinstance(value, Mapping):
            return [f"{as_text(key)}={as_text(item)}" for key, item in value.items()]
        return [as_text(item) for item in (value if isinstance(value, list | tuple) else [value])]

    return {name: convert(value) for name, value in flags.items() if value is not None}
