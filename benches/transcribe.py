"""earrow against faster-whisper on long recordings: speed, accuracy and memory."""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from ctranslate2.converters import TransformersConverter

import corpora
import measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earrow", type=Path)
    parser.add_argument("librispeech", type=Path)
    parser.add_argument("--model", default="base")
    parser.add_argument("--beam-size", default="1")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    threads = str(len(os.sched_getaffinity(0)))

    with tempfile.TemporaryDirectory() as scratch:
        shard, converted, job = (Path(scratch, name) for name in ("long.tar", "peer", "job"))
        references, audio_seconds = corpora.long_recordings(arguments.librispeech, shard)
        converter = TransformersConverter(
            f"openai/whisper-{arguments.model}", copy_files=["tokenizer.json"]
        )
        converter.convert(str(converted), quantization="int8")
        measure.run(arguments.earrow, "setup", "--device", "cpu", "--model", arguments.model)

        def ours() -> tuple[measure.Run, dict[str, str]]:
            shutil.rmtree(job, ignore_errors=True)
            flags = ["--model", arguments.model, "--language", "en", "--threads", threads]
            flags += ["--device", "cpu", "--beam-size", arguments.beam_size]
            return measure.run(
                arguments.earrow, "transcribe", shard, "-o", job, *flags
            ), corpora.texts_of_job(job)

        def peer() -> tuple[measure.Run, dict[str, str]]:
            script = Path(__file__).with_name("peer_faster_whisper.py")
            run = measure.run(
                sys.executable, script, shard, converted, threads, arguments.beam_size
            )
            return run, json.loads(run.output)

        # In turn, so that a change in the machine's load falls on both.
        rounds = [(ours(), peer()) for _ in range(arguments.runs)]

    print(
        f"whisper-{arguments.model}, {audio_seconds:.0f} s of audio, {threads} cores of {measure.processor()}\n"
    )
    print(
        "| Tool | Seconds, each run | × real time, median | WER % | Peak MB |\n|---|---|---|---|---|"
    )
    medians = []
    for name, results in zip(("earrow", "faster-whisper"), zip(*rounds, strict=True), strict=True):
        seconds = [run.seconds for run, _ in results]
        medians.append(statistics.median(seconds))
        each = ", ".join(f"{one:.1f}" for one in seconds)
        wer = corpora.wer(references, results[0][1])
        peak = max(run.peak_megabytes for run, _ in results)
        print(f"| {name} | {each} | {audio_seconds / medians[-1]:.1f} | {wer:.2f} | {peak:.0f} |")
    print(f"\nearrow is {medians[1] / medians[0]:.2f} times as fast")


if __name__ == "__main__":
    main()
