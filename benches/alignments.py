"""Inputs for alignment, made from LibriSpeech, and the measures of its results. The benchmark and the tests share them."""

import csv
import json
import random
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

import corpora
from peer_align import Word

# The rows of a job or a query.
Rows = list[dict[str, Any]]


def boundary_errors(words: dict[str, Rows], reference: Path) -> list[float]:
    """The milliseconds by which starts and ends miss those in a table of `key,word,tstart,tend`, for the keys in `words`."""
    errors = []
    with reference.open() as file:
        for known in filter(lambda row: row["key"] in words, csv.DictReader(file)):
            misses = [
                [1000 * abs(word[time] - float(known[time])) for time in ("tstart", "tend")]
                for word in words[known["key"]]
                if word["word"].lower() == known["word"]
            ]
            errors += min(misses, key=sum)
    return errors


def join(clips: Iterable[Path], path: Path) -> None:
    path.parent.mkdir(exist_ok=True, parents=True)
    with soundfile.SoundFile(path, "w", corpora.RATE, 1) as joined:
        for clip in clips:
            joined.write(soundfile.read(clip, dtype="int16")[0])


def write_wrong_transcripts(texts: dict[Path, str], folder: Path) -> Path:
    """A manifest of clips with a wrong `text`, the `right` one and the `fault`.

    Each clip is there with one word in ten changed to another of the corpus, and at least one. Each two in a row
    are there as one clip that lacks the text of the first or of the second.
    """
    draw, rows = random.Random(0), []
    vocabulary = [word for text in texts.values() for word in text.split()]
    for clip, text in texts.items():
        words = text.split()
        for at in draw.sample(range(len(words)), max(1, round(len(words) / 10))):
            words[at] = draw.choice([word for word in vocabulary if word != words[at]])
        rows.append((clip.resolve(), " ".join(words), text, "changed"))
    clips = list(texts)
    for number, pair in enumerate(zip(clips[::2], clips[1::2], strict=False)):
        join(pair, path := folder / f"pairs/{number}.flac")
        rows.append(
            (path, texts[pair[number % 2]], " ".join(map(texts.__getitem__, pair)), "missing")
        )
    names = ("audio_filepath", "text", "right", "fault")
    lines = (json.dumps(dict(zip(names, map(str, row), strict=True))) for row in rows)
    (manifest := folder / "wrong.jsonl").write_text("\n".join(lines))
    return manifest


def chapter_words(clips: Iterable[Path], words: dict[str, list[Word]]) -> list[Word]:
    """The `words` of some `clips`, with the times that they have once those are joined."""
    joined, offset = [], 0.0
    for clip in clips:
        joined += [(word, offset + start, offset + end) for word, start, end in words[clip.stem]]
        offset += soundfile.info(clip).duration
    return joined


def kept_of(rows: Rows, said: list[Word]) -> tuple[float, dict[str, str], dict[str, str], int]:
    """The share of the time of what was `said` that is in kept clips; each one's reference and text; and the words that they cut."""
    references, texts, seconds, cut = {}, {}, 0.0, 0
    for row in filter(lambda row: row["keep"], rows):
        within = [word for word in said if row["tstart"] <= np.mean(word[1:]) < row["tend"]]
        seconds += sum(end - start for _, start, end in within)
        cut += sum(
            start < edge < end for _, start, end in said for edge in (row["tstart"], row["tend"])
        )
        references[row["key"]] = " ".join(word for word, _, _ in within)
        # The normaliser drops what is in parentheses, and knows only the straight apostrophe.
        texts[row["key"]] = row["text"].translate(str.maketrans("’", "'", "()"))
    return seconds / sum(end - start for _, start, end in said), references, texts, cut
