"""The peer: the `silero-vad` package over a folder, a process on each core. Prints the segments as JSON.

Usage: peer_vad.py FOLDER PROCESSES default|sequence
"""

import functools
import json
import multiprocessing
import sys
from pathlib import Path
from typing import Any

import silero_vad
import soundfile
import torch


@functools.cache
def model(is_sequence: bool) -> Any:
    torch.set_num_threads(1)
    return silero_vad.load_silero_vad(onnx=True, sequence=is_sequence)


def segments(is_sequence: bool, path: Path) -> tuple[str, list[list[int]]]:
    samples = torch.from_numpy(soundfile.read(path, dtype="float32")[0])
    name = "get_speech_timestamps_sequence" if is_sequence else "get_speech_timestamps"
    found = getattr(silero_vad, name)(samples, model(is_sequence))
    return path.stem, [[segment["start"], segment["end"]] for segment in found]


def main(folder: str, processes: str, way: str) -> None:
    with multiprocessing.get_context("fork").Pool(int(processes)) as pool:
        find = functools.partial(segments, way == "sequence")
        json.dump(dict(pool.imap_unordered(find, Path(folder).iterdir())), sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
