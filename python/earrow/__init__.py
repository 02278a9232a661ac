"""SQL over speech corpora.

    import earrow

    earrow.transcribe("corpus/*.tar", "out")
    earrow.sql("SELECT audio, text FROM read_dataset('out') WHERE avg_logprob < $low", low=-0.6)

The functions here are the methods of one `Session`, which starts on first use.
"""

import os
import sys

from . import _native
from ._errors import (
    DataError,
    Error,
    FailedRecordingsError,
    InvalidError,
    MissingError,
    ModelError,
    StorageError,
)
from ._result import Result
from ._session import Session
from ._summaries import Change, History, Split, Summary, Unmatched, Usage
from ._tables import audio

__all__ = [
    "Change",
    "DataError",
    "Error",
    "FailedRecordingsError",
    "History",
    "InvalidError",
    "MissingError",
    "ModelError",
    "Result",
    "Session",
    "Split",
    "StorageError",
    "Summary",
    "Unmatched",
    "Usage",
    "audio",
    "correct",
    "create_function",
    "export",
    "history",
    "recipe",
    "register",
    "relabel",
    "remove",
    "report",
    "run",
    "sql",
    "transcribe",
    "undo",
    "unregister",
    "usage",
]
__version__: str = _native.VERSION
_HOME = os.path.dirname(os.path.dirname(__file__))

# Without it, ONNX Runtime starts its telemetry before its API can turn that off.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
# Libraries are loaded from where packages are installed, and never from the working directory.
_native.use_python_path(
    sys.prefix, [path for path in map(str, sys.path) if path.endswith("-packages")] + [_HOME]
)
_default = Session()

correct = _default.correct
create_function = _default.create_function
export = _default.export
history = _default.history
recipe = _default.recipe
register = _default.register
relabel = _default.relabel
remove = _default.remove
report = _default.report
run = _default.run
sql = _default.sql
transcribe = _default.transcribe
undo = _default.undo
unregister = _default.unregister
usage = _default.usage
