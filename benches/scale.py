"""Time and memory at ten times the usual size, with `--memory 1G` and a hard cap of the same."""

import argparse
import gzip
import io
import shutil
import tarfile
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import soundfile

import measure

RATE = 16_000
# The kernel refuses the process any writable memory beyond this.
CAP = ["prlimit", f"--data={1 << 30}"]
PEAKS = "SELECT shard, key AS src_key, audio, audio_stats(audio)['peak'] AS peak FROM recordings"


def write_recording(librispeech: Path, seconds: float, path: Path) -> None:
    """The corpus's utterances, over and over, as one FLAC."""
    clips, left = sorted(librispeech.rglob("*.flac")), int(seconds * RATE)
    with soundfile.SoundFile(path, "w", RATE, 1, "PCM_16", compression_level=0) as file:
        while left > 0:
            for clip in clips:
                samples = soundfile.read(clip, dtype="int16")[0][:left]
                file.write(samples)
                left -= len(samples)


def noise(seconds: float) -> bytes:
    file = io.BytesIO()
    samples = np.random.default_rng(0).normal(0, 0.1, int(seconds * RATE))
    soundfile.write(file, samples, RATE, format="WAV", subtype="PCM_16")
    return file.getvalue()


def members(clip: bytes, numbers: Iterable[int]) -> Iterable[bytes]:
    """The pieces of a tar that has a copy of `clip` under each number."""
    for number in numbers:
        header = tarfile.TarInfo(f"{number:07}.wav")
        header.size = len(clip)
        yield header.tobuf() + clip + bytes(-len(clip) % 512)
    yield bytes(1024)


def write_shards(folder: Path, shards: int, clips: int) -> None:
    folder.mkdir()
    clip = noise(0.1)
    for shard in range(shards):
        with (folder / f"{shard:04}.tar").open("wb") as file:
            file.writelines(members(clip, range(shard * clips, (shard + 1) * clips)))


def write_gzip_shard(path: Path, size: int) -> None:
    clip = noise(30)
    packed = gzip.compress(clip + bytes(-len(clip) % 512), 1)
    with path.open("wb") as file:
        # A gzip file may be any number of streams, so the clip is compressed only once.
        for piece in members(clip, range(size // len(packed) + 1)):
            is_member = len(piece) > len(clip)
            file.write(gzip.compress(piece[:512]) + packed if is_member else gzip.compress(piece))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earrow", type=Path)
    parser.add_argument("librispeech", type=Path)
    arguments = parser.parse_args()
    measure.run(arguments.earrow, "setup", "--device", "cpu", "--model", "tiny")

    with tempfile.TemporaryDirectory() as scratch:
        source, out, recipe = (Path(scratch, name) for name in ("in", "out", "peaks.sql"))
        recipe.write_text(PEAKS)

        def job(work: str, *command: str | Path, again: bool = False) -> None:
            flags: list[str | Path] = [source, "-o", out, "--memory", "1G", "--device", "cpu"]
            run = measure.run(*CAP, arguments.earrow, *command, *flags)
            count = f"SELECT count(*) FROM read_dataset('{out}')"
            rows = int(
                measure.run(arguments.earrow, "sql", "--format", "csv", count).output.split()[1]
            )
            print(
                f"| {work} | {rows:,} | {run.seconds:.2f} | {run.peak_megabytes:.0f} |", flush=True
            )
            if not again:
                shutil.rmtree(source)
                shutil.rmtree(out)

        print("| Work | Rows | Seconds | Peak MB |\n|---|---|---|---|")
        whisper = ["transcribe", "--model", "tiny", "--language", "en"]
        for hours, command in [(0.5, whisper), (5, whisper), (10, ["run", "vad"])]:
            source.mkdir()
            write_recording(arguments.librispeech, hours * 3600, source / "long.flac")
            job(f"One recording of {hours} h, `{' '.join(command[:3])}`", *command)
        for shards, clips in [(1, 10_000), (1, 100_000), (100, 10_000)]:
            write_shards(source, shards, clips)
            job(f"{shards * clips:,} clips of 0.1 s, in tars of {clips:,}", "run", recipe)
        source.mkdir()
        write_gzip_shard(source / "x.tar.gz", 5 * 10**9)
        job("A gzip shard of 5 GB", "run", recipe)
        write_shards(source, 1000, 100)
        job("1,000 shards of 100 clips", "run", recipe, again=True)
        job("The same again, with nothing to do", "run", recipe)


if __name__ == "__main__":
    main()
