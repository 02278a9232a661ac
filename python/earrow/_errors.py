"""Exceptions, by whose fault they are."""

import contextlib
from collections.abc import Iterator
from typing import Any

from . import _native


class Error(Exception):
    """Anything that goes wrong in earrow."""


class InvalidError(Error, ValueError):
    """The request is wrong: bad SQL, an unknown option, a pattern that matches nothing."""


class DataError(Error):
    """A recording or a value is corrupt or unsupported. Trying again gives the same answer."""


class FailedRecordingsError(DataError):
    """A command did all that it could, and some recordings failed: the command's exit status 3."""

    summary: Any = None
    """What the call would have given."""


class StorageError(Error, OSError):
    """A disk, a store or the network failed. Trying again may work."""


class MissingError(StorageError, FileNotFoundError):
    """A file is no longer where, or what, it was."""


class ModelError(Error):
    """A model could not be fetched, built or run."""


KINDS: dict[str, type[Error]] = {
    "Invalid": InvalidError,
    "Data": DataError,
    "Io": StorageError,
    "Missing": MissingError,
    "Model": ModelError,
}


@contextlib.contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except _native.Failure as failure:
        kind, message = failure.args
        raise KINDS.get(kind, Error)(message) from None
