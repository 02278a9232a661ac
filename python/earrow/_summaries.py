"""What commands return."""

from datetime import datetime
from typing import NamedTuple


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


class Change(NamedTuple):
    """A correction, relabelling, removal or undoing, as `earrow history` lists it."""

    number: int
    time: datetime
    command: str
    rows: int
    state: str
    what: str


class Unmatched(NamedTuple):
    """A correction whose stretch of audio is no longer a row."""

    change: int
    key: str
    tstart: float | None
    tend: float | None
    text: str | None


class History(NamedTuple):
    """A job's changes, from the oldest on, and its corrections that no longer match."""

    changes: list[Change]
    unmatched: list[Unmatched]
