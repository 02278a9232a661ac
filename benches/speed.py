"""earrow against a peer for each kind of work, as whole processes that take turns on the same cores."""

import argparse
import functools
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr
from ctranslate2.converters import TransformersConverter

import corpora
import measure
import scale
from corpora import RATE

THREADS = str(len(os.sched_getaffinity(0)))
# earrow does so for itself, and it saves the peers time too.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# So that a peer's imports are a small part of its time, quick work gets the corpus this many times.
COPIES = 4


def median_seconds(runs: list[measure.Run]) -> float:
    return statistics.median(run.seconds for run in runs)


def peak_megabytes(runs: list[measure.Run]) -> float:
    return max(run.peak_megabytes for run in runs)


@dataclass
class Row:
    HEADER = (
        "| Work | Audio, s | earrow, s | Peer, s | Ratio | Peak MB | Result |\n" + "|---" * 7 + "|"
    )

    work: str
    audio_seconds: float
    ours: list[measure.Run]
    peers: list[measure.Run]
    note: str

    def __str__(self) -> str:
        sides = (self.ours, self.peers)
        ours, peers = map(median_seconds, sides)
        peaks = " / ".join(f"{peak_megabytes(runs):,.0f}" for runs in sides)
        cells = [self.work, f"{self.audio_seconds:,.0f}", f"{ours:.2f}", f"{peers:.2f}"]
        return "| " + " | ".join([*cells, f"{peers / ours:.2f}", peaks, self.note]) + " |"


@functools.cache
def warm_up(name: str) -> None:
    """Compiles what a peer imports, so that none of its runs has to."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    subprocess.run(
        [sys.executable, "-c", f"import peer_{name}"], cwd=Path(__file__).parent, check=True
    )


def peer(name: str, *arguments: str | Path) -> measure.Run:
    warm_up(name)
    return measure.run(sys.executable, Path(__file__).with_name(f"peer_{name}.py"), *arguments)


def converted(model: str, scratch: Path) -> Path:
    """A folder in `scratch` with that size of Whisper for faster-whisper, in int8."""
    if not (scratch / model).exists():
        converter = TransformersConverter(f"openai/whisper-{model}", copy_files=["tokenizer.json"])
        converter.convert(str(scratch / model), quantization="int8")
    return scratch / model


@dataclass(frozen=True)
class Bench:
    earrow: Path
    librispeech: Path
    scratch: Path
    runs: int
    beams: str

    def in_turn(self, *contenders: Callable[[], measure.Run]) -> list[list[measure.Run]]:
        """So that a change in the machine's load falls on all."""
        rounds = [[run() for run in contenders] for _ in range(self.runs)]
        return [list(runs) for runs in zip(*rounds, strict=True)]

    def sql(self, query: str) -> measure.Run:
        return measure.run(self.earrow, "sql", "--device", "cpu", "--format", "jsonl", query)

    def transcribe(
        self, source: Path, model: str, *flags: str, language: str = "en"
    ) -> measure.Run:
        """The run's output is the texts, as the peer prints them."""
        job = self.scratch / "job"
        shutil.rmtree(job, ignore_errors=True)
        flags += ("--model", model, "--language", language, "--beam-size", self.beams)
        run = measure.run(self.earrow, "transcribe", source, "-o", job, "--device", "cpu", *flags)
        run.output = json.dumps(corpora.texts_of_job(job))
        return run

    def faster_whisper(
        self, source: Path, model: str, length: str, workers: str = THREADS
    ) -> Callable[[], measure.Run]:
        """Readies both tools' caches."""
        measure.run(self.earrow, "setup", "--device", "cpu", "--model", model)
        folder = converted(model, self.scratch)
        settings = (THREADS, workers, self.beams, length)
        return lambda: peer("faster_whisper", source, folder, *settings)

    def chapters(self) -> Iterator[tuple[str, bytes]]:
        corpora.long_recordings(self.librispeech, self.scratch / "long.tar")
        with tarfile.open(self.scratch / "long.tar") as tar:
            for member in tar:
                if file := tar.extractfile(member):
                    yield member.name.removesuffix(".flac"), file.read()

    def folder(self, kind: str, files: dict[str, bytes]) -> Path:
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        for key, content in files.items():
            for copy in range(COPIES):
                (folder / f"{key}-{copy}.{kind}").write_bytes(content)
        return folder


def error_rates(references: dict[str, str], *sides: list[measure.Run]) -> str:
    rates = (corpora.wer(references, json.loads(runs[0].output)) for runs in sides)
    return "WER " + " / ".join(f"{rate:.2f}" for rate in rates)


def long(bench: Bench, model: str, every: int) -> Iterator[Row]:
    shard = bench.scratch / "long.tar"
    references, seconds = corpora.long_recordings(bench.librispeech, shard, every)
    others = (bench.faster_whisper(shard, model, "long", workers) for workers in ("1", THREADS))
    ours, *layouts = bench.in_turn(lambda: bench.transcribe(shard, model), *others)
    peers, lightest = min(layouts, key=median_seconds), min(map(peak_megabytes, layouts))
    note = f"{error_rates(references, ours, peers)}; the peer's least peak is {lightest:,.0f}"
    yield Row(f"Long recordings, {model}", seconds, ours, peers, note)


def short(bench: Bench) -> Iterator[Row]:
    shard = bench.scratch / "short.tar"
    references, seconds = corpora.short_clips(bench.librispeech, shard)
    other = bench.faster_whisper(shard, "base", "short")
    run = functools.partial(bench.transcribe, shard, "base", "--vad", "none")
    thin, full, peers = bench.in_turn(run, lambda: run("--window", "full"), other)
    for work, ours in [("Short clips", thin), ("Short clips, `--window full`", full)]:
        yield Row(work, seconds, ours, peers, error_rates(references, ours, peers))


def vad(bench: Bench) -> Iterator[Row]:
    folder = bench.folder("flac", dict(bench.chapters()))
    seconds = sum(soundfile.info(path).duration for path in folder.iterdir())
    query = f"SELECT key, vad(audio, {{max_seconds: 1e6}}) AS speech FROM read_audio('{folder}')"
    run = functools.partial(peer, "vad", folder, THREADS)
    ours, default, sequence = bench.in_turn(
        lambda: bench.sql(query), lambda: run("default"), lambda: run("sequence")
    )
    rows = sorted(map(json.loads, ours[0].output.splitlines()), key=lambda row: row["key"])
    found = np.array([[s["tstart"], s["tend"]] for row in rows for s in row["speech"]]) * RATE
    for work, peers in [("VAD", default), ("VAD, the peer with `sequence=True`", sequence)]:
        expected = [s for _, speech in sorted(json.loads(peers[0].output).items()) for s in speech]
        note = (
            f"{len(found):,} segments, at most {np.abs(found - expected).max():.0f} samples apart"
        )
        yield Row(work, seconds, ours, peers, note if peers is default else feeding(bench, folder))


def decode(bench: Bench, kind: str) -> Iterator[Row]:
    def in_stereo(flac: bytes) -> bytes:
        (bench.scratch / "x.flac").write_bytes(flac)
        left = 0.9 * soxr.resample(soundfile.read(bench.scratch / "x.flac")[0], RATE, 44_100)
        return corpora.encode(np.stack([left, left[::-1]], axis=1), 44_100, kind)

    folder = bench.folder(kind.lower(), {key: in_stereo(flac) for key, flac in bench.chapters()})
    query = f"SELECT sum(cardinality(samples(audio, {RATE}))) AS n FROM read_audio('{folder}')"
    ours, peers = bench.in_turn(lambda: bench.sql(query), lambda: peer("decode", folder, THREADS))
    count = json.loads(ours[0].output)["n"]
    if not math.isclose(count, int(peers[0].output), rel_tol=1e-5):
        raise SystemExit(f"{count} samples, and the peer has {peers[0].output}")
    yield Row(
        f"Stereo {kind} at 44.1 kHz to 16 kHz", count / RATE, ours, peers, feeding(bench, folder)
    )


def feeding(bench: Bench, folder: Path) -> str:
    """What the CPU does for a GPU."""
    query = f"""SELECT sum(cardinality(log_mel(slice(audio, chunk.tstart, chunk.tend), 'whisper')))
                FROM (SELECT audio, unnest(merge_segments(vad(audio))) AS chunk FROM read_audio('{folder}'))"""
    (runs,) = bench.in_turn(lambda: bench.sql(query))
    hours = sum(soundfile.info(path).duration for path in folder.iterdir()) / 3600
    pace = hours / statistics.median(run.core_seconds for run in runs)
    return f"Feeding: {pace:.2f} h per core-second"


def inventory(bench: Bench) -> Iterator[Row]:
    shard, paths = bench.scratch / "clips.tar", sorted(bench.librispeech.rglob("*.flac"))[:100]
    seconds = [soundfile.read(path, frames=RATE, dtype="int16")[0] for path in paths]
    clips = [(kind, corpora.encode(one, RATE, kind)) for one in seconds for kind in ("flac", "mp3")]
    with tarfile.open(shard, "w") as tar:
        for number in range(100_000):
            kind, clip = clips[number % len(clips)]
            corpora.add(tar, f"{number:06}.{kind}", clip)
    query = f"""SELECT upper(info['codec']) AS codec, sum(info['seconds']) / 3600 AS hours
                FROM (SELECT audio_info(audio) AS info FROM read_audio('{shard}')) GROUP BY 1"""
    ours, peers = bench.in_turn(lambda: bench.sql(query), lambda: peer("inventory", shard))
    found = {row["codec"]: row["hours"] for row in map(json.loads, ours[0].output.splitlines())}
    expected = json.loads(peers[0].output)
    if not all(
        math.isclose(found[codec], hours, rel_tol=1e-6) for codec, hours in expected.items()
    ):
        raise SystemExit(f"{found} hours, and the peer has {expected}")
    yield Row("Hours by codec, 100,000 clips in a tar", 3600 * sum(found.values()), ours, peers, "")


def one_file(bench: Bench) -> Iterator[Row]:
    clip = min(
        sorted(bench.librispeech.rglob("*.flac")),
        key=lambda path: abs(soundfile.info(path).duration - 5),
    )
    other = bench.faster_whisper(clip, "base", "short")
    ours, peers = bench.in_turn(lambda: bench.transcribe(clip, "base"), other)
    yield Row("One file, from start to text", soundfile.info(clip).duration, ours, peers, "")


def one_recording(bench: Bench) -> Iterator[Row]:
    """The peer is earrow itself, on the same audio as 20 files."""
    whole, folder = bench.scratch / "whole.flac", bench.scratch / "pieces"
    scale.write_recording(bench.librispeech, 7200, whole)
    folder.mkdir()
    for n, piece in enumerate(soundfile.blocks(whole, 360 * RATE, dtype="int16")):
        soundfile.write(folder / f"{n:02}.flac", piece, RATE, compression_level=0)
    runs = (functools.partial(bench.transcribe, source, "base") for source in (whole, folder))
    ours, peers = bench.in_turn(*runs)
    yield Row("One recording of 2 h, against 20 files", 7200, ours, peers, "")


def shards(bench: Bench) -> Iterator[Row]:
    """The peer is earrow itself, on 100,000 clips in one tar."""
    recipe, job = bench.scratch / "peaks.sql", bench.scratch / "job"
    recipe.write_text(scale.PEAKS)

    def run(shape: tuple[int, int]) -> measure.Run:
        if not (folder := bench.scratch / f"shards-{shape[0]}").exists():
            scale.write_shards(folder, *shape)
        shutil.rmtree(job, ignore_errors=True)
        return measure.run(bench.earrow, "run", recipe, folder, "-o", job, "--memory", "1G")

    shapes = (1, 100_000), (1000, 100), (100, 10_000)
    one, many, million = bench.in_turn(*(functools.partial(run, shape) for shape in shapes))
    yield Row("1,000 shards of 100 clips, against one shard", 10_000, many, one, "")
    note = f"{median_seconds(million) / median_seconds(one) / 10:.2f} times as long for each clip"
    yield Row("1,000,000 clips in 100 tars, against 100,000 in one", 100_000, million, one, note)


WORK: dict[str, Callable[[Bench], Iterator[Row]]] = {
    "base": functools.partial(long, model="base", every=1),
    "tiny": functools.partial(long, model="tiny", every=3),
    "small": functools.partial(long, model="small", every=6),
    "short": short,
    "vad": vad,
    "mp3": functools.partial(decode, kind="MP3"),
    "flac": functools.partial(decode, kind="FLAC"),
    "inventory": inventory,
    "file": one_file,
    "recording": one_recording,
    "shards": shards,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earrow", type=Path)
    parser.add_argument("librispeech", type=Path)
    parser.add_argument("--only", nargs="+", choices=WORK, default=WORK)
    parser.add_argument("--beam-size", default="1")
    parser.add_argument("--runs", type=int, default=3)
    given = parser.parse_args()

    print(f"{THREADS} cores of {measure.processor()}; medians of {given.runs}\n")
    print(Row.HEADER)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(given.earrow, given.librispeech, Path(scratch), given.runs, given.beam_size)
        for name in given.only:
            for row in WORK[name](bench):
                print(row, flush=True)


if __name__ == "__main__":
    main()
