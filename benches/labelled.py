"""Clips with known texts, in several conditions, and the errors of labels against those texts."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import jiwer
import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray
from transformers import WhisperTokenizer

import conditions


@dataclass
class Recording:
    path: Path
    text: str
    is_english: bool
    # Whether its speaker is among those that the model of confidence is fitted to.
    is_fitted: bool


def librispeech(folder: Path) -> list[Recording]:
    """The utterances under `folder`. Every other speaker is fitted to."""
    chapters = sorted(folder.rglob("*.trans.txt"))
    fitted = sorted({chapter.name.split("-")[0] for chapter in chapters})[::2]
    return [
        Recording(chapter.with_name(f"{key}.flac"), text, True, key.split("-")[0] in fitted)
        for chapter in chapters
        for key, text in (line.split(" ", 1) for line in chapter.read_text().splitlines())
    ]


def with_texts(folder: Path, is_english: bool) -> list[Recording]:
    """The clips of `folder` that have a `.txt`. In English, every other one is fitted to."""
    paths = sorted(path for path in folder.iterdir() if path.suffix != ".txt")
    texts = (path.with_suffix(".txt").read_text().strip() for path in paths)
    return [
        Recording(path, text, is_english or "-en-" in path.name, is_english and n % 2 == 0)
        for n, (path, text) in enumerate(zip(paths, texts, strict=True))
    ]


def write(
    folder: Path,
    name: str,
    recordings: list[Recording],
    condition: conditions.Condition = conditions.clean,
) -> dict[str, Recording]:
    """Writes `recordings` into `folder` in a condition, without their texts. Returns them by their new keys."""
    folder.mkdir(exist_ok=True)
    random, written = np.random.default_rng(0), {}
    for recording in recordings:
        samples, rate = soundfile.read(recording.path)
        key = f"{name}_{recording.path.stem}"
        samples = condition(soxr.resample(samples, rate, conditions.RATE), random)
        soundfile.write(folder / f"{key}.flac", samples.clip(-1, 1), conditions.RATE)
        written[key] = recording
    return written


@functools.cache
def normaliser(is_english: bool) -> Callable[[str], str]:
    tokenizer = WhisperTokenizer.from_pretrained("openai/whisper-base")
    return tokenizer.normalize if is_english else tokenizer.basic_normalize  # type: ignore[no-any-return]


def errors(recording: Recording, labels: Sequence[str]) -> list[tuple[int, int]]:
    """The edits and the words of the recording's text that fall to each of the `labels`, which cover it in order.

    A word that no label has counts against the label before it. Without labels, all words are missed.
    """
    normalise = normaliser(recording.is_english)
    reference, pieces = normalise(recording.text), [normalise(label).split() for label in labels]
    owners = [n for n, piece in enumerate(pieces) for _ in piece]
    counts: NDArray[np.int64] = np.zeros((max(1, len(labels)), 2), int)
    found = jiwer.process_words(reference, " ".join(itertools.chain(*pieces)))
    for step in found.alignments[0]:
        if step.type == "delete":
            owner = owners[max(0, step.hyp_start_idx - 1)] if owners else 0
            counts[owner] += step.ref_end_idx - step.ref_start_idx
        for owner in owners[step.hyp_start_idx : step.hyp_end_idx]:
            counts[owner] += (step.type != "equal", step.type != "insert")
    return [(edits, words) for edits, words in counts.tolist()]
