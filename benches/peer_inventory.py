"""The peer: `webdataset` and `soundfile.info` over a tar. Prints the hours of each codec as JSON.

Usage: peer_inventory.py SHARD
"""

import collections
import io
import json
import sys

# `webdataset` imports PyTorch if it finds it, which takes seconds and is of no use here.
sys.modules["torch"] = None  # type: ignore[assignment]

import soundfile
import webdataset


def main(shard: str) -> None:
    hours: dict[str, float] = collections.defaultdict(float)
    for sample in webdataset.WebDataset(shard, shardshuffle=False):
        for field in sample.keys() & {"flac", "mp3", "wav"}:
            info = soundfile.info(io.BytesIO(sample[field]))
            hours[info.format] += info.duration / 3600
    json.dump(hours, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
