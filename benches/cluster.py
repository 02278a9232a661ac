"""Two executors against one, each with one thread on a core of its own."""

import argparse
import contextlib
import os
import statistics
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

import corpora
import measure


@contextlib.contextmanager
def server(*command: str | Path) -> Iterator[str]:
    """Yields the address on which it listens."""
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            lines = (line for line in process.stderr or [] if "listening on" in line)
            yield next(lines).split()[-1]
        finally:
            process.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earrow", type=Path)
    parser.add_argument("librispeech", type=Path)
    parser.add_argument("--model", default="tiny")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    earrow, cores = arguments.earrow, sorted(os.sched_getaffinity(0))
    measure.run(earrow, "setup", "--device", "cpu", "--model", arguments.model)

    with tempfile.TemporaryDirectory() as scratch:
        whole, shards = Path(scratch, "long.tar"), Path(scratch, "shards")
        references, audio_seconds = corpora.long_recordings(arguments.librispeech, whole)
        shards.mkdir()
        with tarfile.open(whole) as tar:
            for member in tar:
                with tarfile.open(shards / f"{member.name}.tar", "w") as shard:
                    shard.addfile(member, tar.extractfile(member))

        def run(executors: int) -> float:
            with contextlib.ExitStack() as stack:
                address = stack.enter_context(server(earrow, "scheduler", "--port", "0"))
                flags = ["--scheduler", address, "--threads", "1", "--device", "cpu"]
                for core in cores[:executors]:
                    pinned = ["taskset", "--cpu-list", str(core), earrow]
                    stack.enter_context(server(*pinned, "executor", *flags))
                out = stack.enter_context(tempfile.TemporaryDirectory())
                flags = ["--model", arguments.model, "--language", "en", "--cluster", address]
                seconds = measure.run(earrow, "transcribe", shards, "-o", out, *flags).seconds
                if corpora.texts_of_job(Path(out)).keys() != references.keys():
                    raise SystemExit("the job has not done every recording")
                return seconds

        rounds = [(run(1), run(2)) for _ in range(arguments.runs)]

    print(
        f"whisper-{arguments.model}, {audio_seconds:.0f} s of audio in {len(references)} shards\n"
    )
    print("| Executors | Seconds, each run | × real time, median |\n|---|---|---|")
    medians = []
    for executors, seconds in enumerate(zip(*rounds, strict=True), start=1):
        medians.append(statistics.median(seconds))
        each = ", ".join(f"{one:.1f}" for one in seconds)
        print(f"| {executors} | {each} | {audio_seconds / medians[-1]:.1f} |")
    print(f"\ntwo are {medians[0] / medians[1]:.2f} times as fast as one")


if __name__ == "__main__":
    main()
