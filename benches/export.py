"""earrow against a Python script, cutting long recordings into 24 kHz FLAC in Hugging Face Parquet."""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import corpora
import measure

COPIES = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earrow", type=Path)
    parser.add_argument("librispeech", type=Path)
    arguments = parser.parse_args()
    earrow, threads = arguments.earrow, str(len(os.sched_getaffinity(0)))

    with tempfile.TemporaryDirectory() as scratch:
        shard, job, hub, theirs = (
            Path(scratch, name) for name in ("0.tar", "job", "hub", "peer.parquet")
        )
        corpora.long_recordings(arguments.librispeech, shard)
        measure.run(earrow, "transcribe", shard, "-o", job, "--model", "tiny", "--language", "en")

        def ours(source: str | Path, *flags: str) -> measure.Run:
            shutil.rmtree(hub, ignore_errors=True)
            return measure.run(
                earrow,
                "export",
                source,
                "-o",
                hub,
                "--format",
                "hf",
                "--sample-rate",
                "24000",
                *flags,
            )

        script = Path(__file__).with_name("peer_export.py")
        rounds = [
            (ours(job), measure.run(sys.executable, script, job, shard, theirs, threads))
            for _ in range(5)
        ]
        print(
            f"{threads} cores of {measure.processor()}\n\n| Tool | Seconds, median of five | Output MB |\n|---|---|---|"
        )
        medians = [
            statistics.median(run.seconds for run in runs) for runs in zip(*rounds, strict=True)
        ]
        sizes = [sum(file.stat().st_size for file in hub.rglob("*.parquet")), theirs.stat().st_size]
        for name, seconds, size in zip(("earrow", "Python"), medians, sizes, strict=True):
            print(f"| {name} | {seconds:.2f} | {size / 1e6:.1f} |")
        print(f"\nearrow is {medians[1] / medians[0]:.2f} times as fast")

        for copy in range(1, COPIES):
            shutil.copyfile(shard, shard.with_stem(str(copy)))
        query = f"""SELECT c.key, text, slice(r.audio, tstart, tend) AS audio
            FROM read_audio('{scratch}/*.tar') AS r JOIN read_dataset('{job}') AS c ON r.key = c.src_key"""
        run = ours(query, "--shuffle")
        print(f"{COPIES} copies, shuffled: {run.seconds:.1f} s, peak {run.peak_megabytes:.0f} MB")


if __name__ == "__main__":
    main()
