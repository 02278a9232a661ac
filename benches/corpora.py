"""The benchmark corpus, made from a LibriSpeech tree, and word error rates against it."""

import io
import itertools
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jiwer
import numpy as np
import pyarrow.parquet
import soundfile
from numpy.typing import NDArray
from transformers import WhisperTokenizer

RATE = 16_000


def encode(samples: NDArray[Any], rate: int, kind: str) -> bytes:
    file = io.BytesIO()
    soundfile.write(file, samples, rate, format=kind)
    return file.getvalue()


def add(tar: tarfile.TarFile, name: str, content: bytes) -> None:
    member = tarfile.TarInfo(name)
    member.size = len(content)
    tar.addfile(member, io.BytesIO(content))


def short_clips(librispeech: Path, shard: Path) -> tuple[dict[str, str], float]:
    """Writes the utterances under 7.5 s into the tar `shard`. Returns the same as `long_recordings`."""
    transcripts, seconds = {}, 0.0
    with tarfile.open(shard, "w") as tar:
        for chapter in sorted(librispeech.rglob("*.trans.txt")):
            for key, text in (line.split(" ", 1) for line in chapter.read_text().splitlines()):
                clip = chapter.with_name(f"{key}.flac")
                if (length := soundfile.info(clip).duration) < 7.5:
                    add(tar, clip.name, clip.read_bytes())
                    transcripts[key], seconds = text, seconds + length
    return transcripts, seconds


def long_recordings(librispeech: Path, shard: Path, every: int = 1) -> tuple[dict[str, str], float]:
    """Writes the utterances of `every` chapter, joined in order, as one FLAC in the tar `shard`.

    Returns each recording's transcript by its key, and the seconds of audio in all.
    """
    transcripts, seconds = {}, 0.0
    with tarfile.open(shard, "w") as tar:
        for chapter in sorted(librispeech.rglob("*.trans.txt"))[::every]:
            lines = sorted(line.split(" ", 1) for line in chapter.read_text().splitlines())
            clips = [chapter.with_name(f"{name}.flac") for name, _ in lines]
            samples = np.concatenate([soundfile.read(clip, dtype="int16")[0] for clip in clips])
            key = chapter.name.removesuffix(".trans.txt")
            add(tar, f"{key}.flac", encode(samples, RATE, "FLAC"))
            transcripts[key] = " ".join(text for _, text in lines)
            seconds += len(samples) / RATE
    if not transcripts:
        raise SystemExit(f"{librispeech} has no LibriSpeech chapters")
    return transcripts, seconds


def rows_of_job(folder: Path) -> list[dict[str, Any]]:
    table = pyarrow.parquet.read_table(folder / "data")
    return list(table.sort_by([("src_key", "ascending"), ("i", "ascending")]).to_pylist())


def texts_of_job(folder: Path) -> dict[str, str]:
    recordings = itertools.groupby(rows_of_job(folder), lambda row: row["src_key"])
    return {key: " ".join(row["text"] for row in rows) for key, rows in recordings}


def chunks(shard: Path, rows: list[dict[str, Any]]) -> Iterator[NDArray[np.float32]]:
    """The samples of a job's `rows`, cut from `shard` without earrow."""
    with tarfile.open(shard) as tar:
        for row in rows:
            samples, _ = soundfile.read(tar.extractfile(f"{row['src_key']}.flac"), dtype="float32")
            yield samples[int(row["tstart"] * RATE) : int(row["tend"] * RATE)]


def wer(references: dict[str, str], hypotheses: dict[str, str]) -> float:
    """In percent, pooled over the corpus, after Whisper's English normaliser on both sides."""
    normalise = WhisperTokenizer.from_pretrained("openai/whisper-base").normalize
    expected = [normalise(text) for text in references.values()]
    found = [normalise(hypotheses.get(key, "")) for key in references]
    return 100 * float(jiwer.wer(expected, found))
