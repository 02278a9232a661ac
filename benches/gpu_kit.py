"""Checks a real GPU against the CPU at f32, in every way of decoding, and then times it."""

import argparse
import difflib
import os
import statistics
import tempfile
from pathlib import Path
from typing import Any

import corpora
import measure

MAX_EXTRA_WER = 0.3
MAX_MEDIAN_SECONDS = 0.04
# What the CPU does too, and the flags that only the device gets.
CHECKS = {
    "f16": ([], ["--precision", "f16"]),
    "f32": ([], ["--precision", "f32"]),
    "f16, one clip at a time": ([], ["--precision", "f16", "--batch-size", "1"]),
    "f16, 5 beams": (["--beam-size", "5"], ["--precision", "f16"]),
    "f16, words and a prompt": (
        ["--timestamps", "words", "--prompt", "Chapter one."],
        ["--precision", "f16"],
    ),
}


def word_gaps(expected: list[dict[str, Any]], found: list[dict[str, Any]]) -> list[float]:
    """The seconds between the starts of the words that both jobs have."""
    gaps: list[float] = []
    for rows in zip(expected, found, strict=True):
        left, right = (row.get("words", []) for row in rows)
        texts = [word["word"] for word in left], [word["word"] for word in right]
        for a, b, size in difflib.SequenceMatcher(None, *texts).get_matching_blocks():
            gaps += (abs(left[a + n]["tstart"] - right[b + n]["tstart"]) for n in range(size))
    return gaps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earrow", type=Path)
    parser.add_argument("librispeech", type=Path)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--checked", default="base", help="the model that the CPU runs too")
    parser.add_argument("--timed", nargs="+", default=["base", "turbo", "large-v3", "parakeet"])
    parser.add_argument("--copies", type=int, default=20, help="of the corpus, for timing")
    arguments = parser.parse_args()
    device = ["--device", arguments.device]

    with tempfile.TemporaryDirectory() as scratch:
        shard = Path(scratch, "long.tar")
        references, seconds = corpora.long_recordings(arguments.librispeech, shard)

        def transcribe(inputs: list[Path], *flags: str) -> tuple[measure.Run, Path]:
            job = Path(scratch, "job" + "".join(flags).replace("/", ""))
            return measure.run(arguments.earrow, "transcribe", *inputs, "-o", job, *flags), job

        failures = 0
        print("| Check | WER % | On the CPU at f32 | Words apart, ms | |\n|---|---|---|---|---|")
        for name, (shared, own) in CHECKS.items():
            shared = ["--model", arguments.checked, *shared]
            _, ours = transcribe([shard], *shared, *device, *own)
            # A job that is already there is not done again.
            _, cpu = transcribe([shard], *shared, "--device", "cpu", "--precision", "f32")
            wer, cpu_wer = (corpora.wer(references, corpora.texts_of_job(j)) for j in (ours, cpu))
            gaps = word_gaps(corpora.rows_of_job(cpu), corpora.rows_of_job(ours))
            gap = statistics.median(gaps or [0])
            passed = wer <= cpu_wer + MAX_EXTRA_WER and gap <= MAX_MEDIAN_SECONDS
            failures += not passed
            apart, verdict = f"{1000 * gap:.0f}" if gaps else "", "ok" if passed else "FAILED"
            print(f"| {name} | {wer:.2f} | {cpu_wer:.2f} | {apart} | {verdict} |", flush=True)

        copies = [Path(scratch, f"copy-{n}.tar") for n in range(arguments.copies)]
        for copy in copies:
            os.link(shard, copy)
        print("\n| Model | × real time | WER % | Peak host MB |\n|---|---|---|---|")
        for model in arguments.timed:
            _, once = transcribe([shard], "--model", model, *device)
            run, _ = transcribe(copies, *device, "--model", model)
            speed = seconds * len(copies) / run.seconds
            wer = corpora.wer(references, corpora.texts_of_job(once))
            print(f"| {model} | {speed:.0f} | {wer:.2f} | {run.peak_megabytes:.0f} |", flush=True)
    print(measure.run(arguments.earrow, "setup", *device, "--model", arguments.checked).output)
    raise SystemExit(f"{failures} checks failed" if failures else 0)


if __name__ == "__main__":
    main()
