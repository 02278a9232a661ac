"""Diarization, speakers across a corpus, and DNSMOS: accuracy, and speed against Python with the same weights."""

import argparse
import itertools
import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import soundfile

import conversations
import corpora
import measure
from speaker_scores import Turn, error_rate, pairwise, read_rttm

PEER = Path(__file__).with_name("peer_speakers.py")
CONVERSATIONS = 21
# Every so many utterances are rated, since Python takes about a second for each.
RATED_EVERY = 3


class Bench:
    def __init__(self, earrow: Path, scratch: Path) -> None:
        self.earrow, self.scratch = earrow, scratch

    def query(self, sql: str, *flags: str) -> tuple[measure.Run, list[dict[str, Any]]]:
        rows = self.scratch / "rows.parquet"
        run = measure.run(self.earrow, "sql", f"COPY ({sql}) TO '{rows}'", *flags)
        return run, pyarrow.parquet.read_table(rows).to_pylist()

    def diarize(self, source: Path, *flags: str) -> tuple[measure.Run, dict[str, list[Turn]]]:
        sql = f"SELECT key, diarize(audio) AS turns FROM read_audio('{source}')"
        run, rows = self.query(sql, *flags)
        return run, {row["key"]: [tuple(turn.values()) for turn in row["turns"]] for row in rows}


def peer(task: str, folder: Path) -> tuple[measure.Run, dict[str, Any]]:
    run = measure.run(sys.executable, "-W", "ignore", PEER, task, folder)
    return run, json.loads(run.output)


def by_threshold(results: dict[str, Any]) -> list[dict[str, Any]]:
    thresholds = next(iter(results.values()))
    return [{key: result[at] for key, result in results.items()} for at in thresholds]


def row(name: str, ours: str, theirs: str = "") -> None:
    print(f"| {name} | {ours} | {theirs} |", flush=True)


def speed(name: str, ours: measure.Run, theirs: measure.Run) -> None:
    ratio = theirs.seconds / ours.seconds
    row(f"Time: {name}", f"{ours.seconds:.1f} s, {ratio:.1f}× as fast", f"{theirs.seconds:.1f} s")


def count(turns: list[Turn]) -> int:
    return len({speaker for *_, speaker in turns})


def diarization(bench: Bench, data: Path, librispeech: Path) -> None:
    right = read_rttm(data / "meetings/turns.rttm")
    _, ours = bench.diarize(data / "meetings")
    best = min(
        error_rate(right, found) for found in by_threshold(peer("diarize", data / "meetings")[1])
    )
    row("Meetings: DER, no collar", f"{error_rate(right, ours):.1%}", f"{best:.1%}")

    folder = bench.scratch / "conversations"
    right = conversations.write(conversations.readers(librispeech)[1], CONVERSATIONS, folder)
    (run, ours), (peer_run, results) = bench.diarize(folder), peer("diarize", folder)
    theirs = min(by_threshold(results), key=lambda found: error_rate(right, found, 0.25))
    row(
        "Conversations: DER, 0.25 s collar",
        *(f"{error_rate(right, found, 0.25):.1%}" for found in (ours, theirs)),
    )
    hits = (
        sum(count(found[key]) == count(right[key]) for key in right) for found in (ours, theirs)
    )
    row("Conversations: right number of speakers", *(f"{n} of {len(right)}" for n in hits))
    speed("diarizing the conversations", run, peer_run)

    corpora.long_recordings(librispeech, bench.scratch / "chapters.tar")
    chapters = bench.diarize(bench.scratch / "chapters.tar")[1].values()
    row(
        "Chapters with one speaker",
        f"{sum(count(turns) == 1 for turns in chapters)} of {len(chapters)}",
    )


def corpus(bench: Bench, librispeech: Path) -> None:
    job = bench.scratch / "speakers"
    run = measure.run(bench.earrow, "run", "speakers", librispeech, "-o", job)
    rows = pyarrow.parquet.read_table(job / "data").sort_by("seconds").to_pylist()
    ours = pairwise({Path(voice["src_key"]).name: voice["speaker"] for voice in rows})
    peer_run, results = peer("speakers", librispeech)
    theirs = max(map(pairwise, by_threshold(results)), key=min)
    row("Utterances: pairwise precision, recall", *(f"{p:.3f}, {r:.3f}" for p, r in (ours, theirs)))
    speed("the speakers of the utterances", run, peer_run)


def quality(bench: Bench, data: Path, librispeech: Path) -> None:
    folder = bench.scratch / "rated"
    folder.mkdir()
    for path in [
        *sorted(librispeech.rglob("*.flac"))[::RATED_EVERY],
        *data.glob("meetings/*.flac"),
    ]:
        shutil.copy(path, folder)
    run, rows = bench.query(f"SELECT key, speech_quality(audio) AS q FROM read_audio('{folder}')")
    peer_run, theirs = peer("quality", folder)
    gap = max(np.abs(np.subtract(list(r["q"].values()), theirs[r["key"]])).max() for r in rows)
    row(f"DNSMOS: largest difference in {len(rows)} clips", f"{gap:.5f}")
    speed("rating those", run, peer_run)


def long_recordings(bench: Bench) -> None:
    talks = [
        soundfile.read(path, dtype="int16")[0]
        for path in sorted(bench.scratch.glob("conversations/*"))
    ]
    for hours in (1, 10):
        path, left = bench.scratch / "long.wav", hours * 3600 * corpora.RATE
        with soundfile.SoundFile(path, "w", corpora.RATE, 1) as file:
            for talk in itertools.cycle(talks):
                file.write(talk[:left])
                if (left := left - len(talk)) <= 0:
                    break
        run, found = bench.diarize(path, "--memory", "1G")
        figures = (
            f"{run.seconds:.0f} s, {run.peak_megabytes:.0f} MB, {count(found['long'])} speakers"
        )
        row(f"One recording of {hours} h with 8 speakers, `--memory 1G`", figures)


def many_voices(bench: Bench, voices: int = 1_000_000, speakers: int = 100_000) -> None:
    """Made-up embeddings. Like real ones they lie in few dimensions, and one speaker's have a cosine of about 0.9."""
    draw, path = np.random.default_rng(0), bench.scratch / "voices.parquet"
    centres = (
        draw.standard_normal((speakers, 64), np.float32)
        @ draw.standard_normal((64, 256), np.float32)
        / 8
    )
    who = draw.integers(speakers, size=voices)
    vectors = centres[who] + draw.standard_normal((voices, 256), np.float32) / 3
    embeddings = pa.FixedSizeListArray.from_arrays(vectors.ravel(), 256).cast(
        pa.list_(pa.float32())
    )
    table = pa.table({"n": np.arange(voices), "who": who, "embedding": embeddings})
    pyarrow.parquet.write_table(table, path, row_group_size=10_000, use_dictionary=False)
    sql = f"SELECT n, who, cluster_voices(embedding, 30) OVER (ORDER BY n) AS speaker FROM '{path}'"
    run, rows = bench.query(sql)
    precision, recall = pairwise({f"{r['who']}-{r['n']}": r["speaker"] for r in rows})
    figures = f"{run.seconds:.0f} s, {run.peak_megabytes:.0f} MB; precision {precision:.3f}, recall {recall:.3f}"
    row(f"{voices:,} made-up voices of {speakers:,} speakers", figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earrow", type=Path)
    parser.add_argument("data", type=Path, help="the folder that has meetings/ and librispeech/")
    parser.add_argument(
        "--no-scale", action="store_true", help="leave out ten hours and a million voices"
    )
    arguments = parser.parse_args()
    data = arguments.data.resolve()
    librispeech = data / "librispeech/test-clean"
    measure.run(arguments.earrow, "setup", "--model", "pyannote", "--model", "dnsmos")
    print(f"{measure.processor()}\n\n| Measure | earrow | Python |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments.earrow, Path(scratch))
        diarization(bench, data, librispeech)
        corpus(bench, librispeech)
        quality(bench, data, librispeech)
        if not arguments.no_scale:
            many_voices(bench)
            long_recordings(bench)


if __name__ == "__main__":
    main()
