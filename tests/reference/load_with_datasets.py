"""Loads exports with whichever `datasets` this Python has, and pickles what it finds.

Usage: load_with_datasets.py OUTPUT FOLDER...
"""

import pickle
import sys
import tempfile
from typing import Any

import datasets


def load(folder: str, streaming: bool) -> dict[str, list[dict[str, Any]]]:
    """The rows of each split, with their audio as samples and a rate."""
    with tempfile.TemporaryDirectory() as cache:
        splits, found = datasets.load_dataset(folder, streaming=streaming, cache_dir=cache), {}
        for name, split in splits.items():
            assert isinstance(split.features["audio"], datasets.Audio), split.features
            found[name] = [
                row | {"audio": (row["audio"]["array"].tolist(), row["audio"]["sampling_rate"])}
                for row in split
            ]
        return found


output, *folders = sys.argv[1:]
whole, streamed = ([load(folder, streaming) for folder in folders] for streaming in (False, True))
with open(output, "wb") as file:
    pickle.dump((datasets.__version__, whole, streamed), file)
