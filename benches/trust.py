"""What the recipe `curate` keeps, how right that is, whether its confidence is true, and how fast it is."""

import argparse
import itertools
import json
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

import conditions
import copies
import corpora
import labelled
import measure
import speed
from labelled import Recording

Row = dict[str, Any]
THRESHOLD = 0.93
MIXED = ("clean", "noise", "telephone", "accented", "fleurs")


class Bench:
    def __init__(self, earrow: Path, data: Path, scratch: Path) -> None:
        self.earrow, self.data, self.scratch = earrow, data, scratch
        self.utterances = labelled.librispeech(data / "librispeech")

    def curate(
        self, *arguments: str | Path, recipe: str | Path = "curate"
    ) -> tuple[measure.Run, list[Row]]:
        job = Path(tempfile.mkdtemp(dir=self.scratch))
        run = measure.run(self.earrow, "run", recipe, *arguments, "-o", job, "--device", "cpu")
        return run, corpora.rows_of_job(job) if (job / "data").exists() else []

    def corpus(self, folder: Path, every: int = 1) -> dict[str, Recording]:
        """Writes the mixed corpus, or `every` so many of its recordings."""
        read = self.utterances[::every]
        accented = labelled.with_texts(self.data / "accented", True)[::every]
        fleurs = labelled.with_texts(self.data / "fleurs", False)[::every]
        return (
            labelled.write(folder, "clean", read)
            | labelled.write(folder, "noise", read, conditions.noise)
            | labelled.write(folder, "telephone", read, conditions.telephone)
            | labelled.write(folder, "accented", accented)
            | labelled.write(folder, "fleurs", fleurs)
        )

    def in_a_room(self, folder: Path) -> dict[str, Recording]:
        """Writes half of the utterances with reverberation. They are no part of the mixed corpus."""
        half = self.utterances[1::2]
        return labelled.write(folder, "reverberation", half, conditions.reverberation)


def scored(recordings: dict[str, Recording], rows: list[Row], folder: Path) -> list[Row]:
    """`rows` with their `edits` and reference `words`, and a row that is not kept for each recording without any."""
    by_key = {key: list(own) for key, own in itertools.groupby(rows, lambda row: row["src_key"])}
    found = []
    for key, recording in recordings.items():
        length = soundfile.info(folder / f"{key}.flac").duration
        own = by_key.get(key, [{"text": "", "keep": False, "tstart": 0, "tend": length}])
        counts = labelled.errors(recording, [row["text"] for row in own])
        for row, (edits, words) in zip(own, counts, strict=True):
            known = {"kind": key.split("_")[0], "is_fitted": recording.is_fitted}
            found.append(row | known | {"edits": edits, "words": words, "share": length / len(own)})
    return found


def wer(rows: list[Row]) -> float:
    return float(100 * sum(r["edits"] for r in rows) / max(1, sum(r["words"] for r in rows)))


def decision(name: str, rows: list[Row]) -> None:
    kept = [row for row in rows if row["keep"]]
    seconds, of_clips = (sum(row["tend"] - row["tstart"] for row in some) for some in (kept, rows))
    shares = f"{seconds / of_clips:.1%} | {seconds / sum(row['share'] for row in rows):.1%}"
    print(f"| {name} | {shares} | {wer(rows):.2f} | {wer(kept):.2f} |", flush=True)


def calibration(name: str, rows: list[Row]) -> None:
    rows = sorted((row for row in rows if row["text"]), key=lambda row: row["confidence"])
    pairs = [(row["confidence"], max(0, 1 - row["edits"] / max(1, row["words"]))) for row in rows]
    tenths = [100 * tenth.mean(0) for tenth in np.array_split(np.array(pairs), 10)]
    cells = " | ".join(f"{said:.1f} / {true:.1f}" for said, true in tenths)
    print(f"| {name} | {cells} | {max(abs(said - true) for said, true in tenths):.1f} |")


def labels(bench: Bench) -> None:
    folder = bench.scratch / "mixed"
    recordings = bench.corpus(folder) | bench.in_a_room(folder)
    # The conditions are versions of the same recordings, so all but one would go as copies.
    rows = scored(recordings, bench.curate(folder, "-p", "drop_duplicates=false")[1], folder)
    mixed = [row for row in rows if row["kind"] in MIXED]
    print("| Speech | Kept, of the clips' hours | Of all hours | WER %, all | WER %, kept |")
    print("|---" * 5 + "|")
    decision("The mixed corpus", mixed)
    for kind in (*MIXED, "reverberation"):
        decision(kind, [row for row in rows if row["kind"] == kind])
    noisy = [
        row
        | {"keep": row.get("reason") in (None, "noise") and row.get("confidence", 0) >= THRESHOLD}
        for row in mixed
    ]
    decision("The mixed corpus, with noise allowed", noisy)
    print(
        "\n| Confidence / right words, %, by tenth |",
        *(f"{n} |" for n in range(1, 11)),
        "Most apart |",
    )
    print("|---" * 12 + "|")
    calibration("The mixed corpus", mixed)
    calibration("Held-back speakers", [row for row in rows if not row["is_fitted"]])


def other_sounds(bench: Bench) -> None:
    folder, random = bench.scratch / "sounds", np.random.default_rng(0)
    folder.mkdir()
    seconds = np.arange(30 * conditions.RATE) / conditions.RATE
    hum = sum(np.sin(2 * np.pi * 50 * n * seconds) / n for n in range(1, 30))
    clatter = random.standard_normal(len(seconds)) * np.exp(-20 * (seconds % 0.23))
    for name, samples in {"silence": 0 * seconds, "hum": hum, "clatter": clatter}.items():
        soundfile.write(folder / f"{name}.flac", 0.1 * samples, conditions.RATE)
    rows = bench.curate(folder, bench.data / "nonspeech")[1]
    print(f"\nMusic, animals, machines, silence: {sum(row['keep'] for row in rows)} rows kept\n")


def race(bench: Bench, name: str, folder: Path, recordings: dict[str, Recording]) -> None:
    run, rows = bench.curate(folder, "-p", "drop_duplicates=false")
    model = speed.converted("small", bench.scratch)
    peer = speed.peer("curate", folder, model)
    theirs = [
        chunk | {"src_key": key} for key, own in json.loads(peer.output).items() for chunk in own
    ]
    ours, others = (wer(scored(recordings, some, folder)) for some in (rows, theirs))
    audio = sum(soundfile.info(path).duration for path in folder.iterdir())
    times = f"{run.seconds:.1f} | {peer.seconds:.1f} | {peer.seconds / run.seconds:.2f}"
    memory = f"{run.peak_megabytes:,.0f}"
    print(f"| {name} | {audio:,.0f} | {times} | {ours:.2f} / {others:.2f} | {memory} |", flush=True)


def speeds(bench: Bench) -> None:
    print("\n| Work | Audio, s | earrow, s | Python, s | Ratio | WER % of all labels | Peak MB |")
    print("|---" * 7 + "|")
    folder, shard = bench.scratch / "clips", bench.scratch / "long.tar"
    race(bench, "A tenth of the mixed corpus", folder, bench.corpus(folder, every=10))
    folder = bench.scratch / "long"
    texts, _ = corpora.long_recordings(bench.data / "librispeech", shard, every=3)
    with tarfile.open(shard) as tar:
        tar.extractall(folder, filter="data")
    chapters = {key: Recording(folder, text, True, False) for key, text in texts.items()}
    race(bench, "A third of the long recordings", folder, chapters)


def duplicates(bench: Bench) -> None:
    folders = bench.data / "librispeech", bench.data / "accented"
    subprocess.run([sys.executable, copies.__file__, bench.earrow, *folders], check=True)


def main() -> None:
    parts = {"labels": labels, "sounds": other_sounds, "copies": duplicates, "speed": speeds}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earrow", type=Path)
    parser.add_argument("data", type=Path, help="has librispeech, accented, fleurs and nonspeech")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    print(f"One run each, on {measure.processor()}\n", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments.earrow, arguments.data, Path(scratch))
        # The first use fetches the models and builds their graphs.
        bench.curate(bench.data / "fleurs", "--limit", "1")
        for part in arguments.only:
            parts[part](bench)


if __name__ == "__main__":
    main()
