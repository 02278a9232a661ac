"""Loads an export with whichever `datasets` this Python has, and pickles what it finds.

Usage: load_with_datasets.py FOLDER OUTPUT
"""

import pickle
import sys
import tempfile

import datasets

found = {"version": datasets.__version__}
for streaming in (False, True):
    with tempfile.TemporaryDirectory() as cache:
        splits = datasets.load_dataset(sys.argv[1], streaming=streaming, cache_dir=cache)
        found[streaming] = {}
        for name, split in splits.items():
            assert isinstance(split.features["audio"], datasets.Audio), split.features
            found[streaming][name] = [
                row | {"audio": (row["audio"]["array"].tolist(), row["audio"]["sampling_rate"])}
                for row in split
            ]
with open(sys.argv[2], "wb") as output:
    pickle.dump(found, output)
