"""The stages of `curate` in Python, a process on each core. Prints each recording's chunks as JSON.

Usage: peer_curate.py FOLDER MODEL_FOLDER

Silero finds speech, which is merged into chunks of up to 28 s. faster-whisper transcribes those, and DNSMOS rates them.
Each recording is diarized. There are no word times, no second opinion and no search for copies.
"""

import functools
import json
import multiprocessing
import sys
from pathlib import Path
from typing import Any

import peer_speakers  # isort: skip  (it sets the number of threads)
import soundfile
from faster_whisper import WhisperModel

import peer_vad

RATE = peer_speakers.RATE


@functools.cache
def recogniser(folder: str) -> Any:
    return WhisperModel(folder, "cpu", compute_type="int8", cpu_threads=1)


def curate(model: str, path: Path) -> tuple[str, list[dict[str, Any]]]:
    samples, chunks = soundfile.read(path, dtype="float32")[0], list[list[int]]()
    for start, end in peer_vad.segments(True, path)[1]:
        if chunks and end - chunks[-1][0] <= 28 * RATE:
            start = chunks.pop()[0]
        chunks.append([start, end])
    peer_speakers.diarize(path)
    rows, language = [], None
    for start, end in chunks:
        segments, found = recogniser(model).transcribe(
            samples[start:end], language, beam_size=1, without_timestamps=True
        )
        text, language = " ".join(segment.text for segment in segments), found.language
        quality = peer_speakers.rater()(samples[start:end], RATE, False)["ovrl_mos"]
        rows.append({"text": text, "quality": float(quality)})
    return path.stem, rows


def main(folder: str, model: str) -> None:
    with multiprocessing.get_context("fork").Pool() as pool:
        paths = sorted(Path(folder).iterdir(), key=lambda path: -path.stat().st_size)
        json.dump(dict(pool.imap_unordered(functools.partial(curate, model), paths)), sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
