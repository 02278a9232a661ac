"""Conversations with known turns, put together from LibriSpeech's utterances."""

import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import silero_vad
import soundfile
import torch
from numpy.typing import NDArray

from speaker_scores import Turn

RATE = 16_000
# The seconds between two turns. Below zero, they overlap.
GAPS = (-0.3, 0.8)
# A speaker's longer pause ends a turn, as in NIST's evaluations.
MIN_PAUSE_MS = 300


def readers(librispeech: Path) -> tuple[list[Path], list[Path]]:
    """The folders of the readers that earrow's thresholds were chosen on, and of the others."""
    folders = sorted(folder for folder in librispeech.iterdir() if folder.is_dir())
    return folders[1::2], folders[::2]


def utterances(reader: Path, draw: random.Random) -> Iterator[NDArray[np.float32]]:
    """All that `reader` has read, in a random order, again and again."""
    paths = sorted(reader.rglob("*.flac"))
    while True:
        for path in draw.sample(paths, len(paths)):
            yield soundfile.read(path, dtype="float32")[0]


def conversation(
    folders: list[Path], speakers: int, seed: int
) -> tuple[NDArray[np.float32], list[Turn]]:
    """So many `speakers` talk three times each, never twice in a row. A turn ends at a pause, mostly within 2 to 10 s."""
    draw, vad = random.Random(seed), silero_vad.load_silero_vad(onnx=True)
    sources = {folder.name: utterances(folder, draw) for folder in draw.sample(folders, speakers)}
    order: list[str] = []
    while len(order) < 3 * speakers:
        names = draw.sample(list(sources), speakers)
        order += names if names[:1] != order[-1:] else []

    samples: NDArray[np.float32] = np.zeros(40 * RATE * len(order), np.float32)
    turns, start = [], RATE // 2
    for name in order:
        clip, limit = next(sources[name]), draw.uniform(2, 10) * RATE
        speech = silero_vad.get_speech_timestamps(
            torch.from_numpy(clip), vad, min_silence_duration_ms=MIN_PAUSE_MS
        )
        first = speech[0]["start"]
        speech = [(part["start"] - first, part["end"] - first) for part in speech]
        speech = speech[:1] + [part for part in speech[1:] if part[1] <= limit]
        length = speech[-1][1]
        samples[start : start + length] += clip[first : first + length]
        turns += [((start + a) / RATE, (start + b) / RATE, name) for a, b in speech]
        start += length + int(draw.uniform(*GAPS) * RATE)
    return samples[: start + RATE].clip(-1, 1), turns


def write(folders: list[Path], count: int, folder: Path) -> dict[str, list[Turn]]:
    """Writes conversations of 2, 3 and up to 8 of these readers into `folder`. Gives their turns by key."""
    folder.mkdir(parents=True)
    references = {}
    for seed in range(count):
        speakers = 2 + seed % (min(8, len(folders)) - 1)
        samples, references[f"talk{seed:02}"] = conversation(folders, speakers, seed)
        soundfile.write(folder / f"talk{seed:02}.flac", samples, RATE)
    return references
