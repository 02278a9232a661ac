"""The peer: soundfile and soxr over a folder of stereo files, a process on each core. Prints the samples at 16 kHz.

Usage: peer_decode.py FOLDER PROCESSES
"""

import multiprocessing
import sys
from pathlib import Path

import soundfile
import soxr


def count(path: Path) -> int:
    samples, rate = soundfile.read(path, dtype="float32")
    return len(soxr.resample((samples[:, 0] + samples[:, 1]) / 2, rate, 16_000))


def main(folder: str, processes: str) -> None:
    with multiprocessing.get_context("fork").Pool(int(processes)) as pool:
        print(sum(pool.imap_unordered(count, Path(folder).iterdir())))


if __name__ == "__main__":
    main(*sys.argv[1:])
