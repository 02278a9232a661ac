"""How many altered copies the recipe `duplicates` finds, and whether it pairs any strangers."""

import argparse
import json
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import measure

# The suffix of each kind of copy, and ffmpeg's flags for it.
KINDS = {
    "MP3 at 32 kb/s": ("mp3", "-b:a 32k"),
    "Opus at 16 kb/s": ("opus", "-b:a 16k"),
    "Trimmed by a second": ("wav", "-ss 1.003"),
    "Turned down by 20 dB, at 8 kHz": ("wav", "-af volume=-20dB -ar 8000"),
}


def write_copies(clips: list[Path], folder: Path) -> None:
    """Writes each kind of copy of each clip, into a folder named by the kind's number."""
    for clip in clips:
        command: list[str | Path] = ["ffmpeg", "-v", "error", "-i", clip]
        for n, (suffix, flags) in enumerate(KINDS.values()):
            (folder / str(n)).mkdir(parents=True, exist_ok=True)
            command += [*flags.split(), folder / f"{n}/{clip.stem}.{suffix}"]
        subprocess.run(command, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earrow", type=Path)
    parser.add_argument("folders", type=Path, nargs="+", help="of different recordings, in FLAC")
    arguments = parser.parse_args()
    clips = sorted(path for folder in arguments.folders for path in folder.rglob("*.flac"))
    print(
        f"{len(clips)} recordings\n\n| Copies | Found | False pairs | Seconds |\n|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as scratch:
        write_copies(clips, Path(scratch))
        for n, kind in enumerate(KINDS):
            inputs = [*arguments.folders, Path(scratch, str(n))]
            run = measure.run(arguments.earrow, "run", "duplicates", *inputs, "--format", "jsonl")
            rows = map(json.loads, run.output.splitlines())
            right = Counter(Path(row["key"]).name == Path(row["original_key"]).name for row in rows)
            print(
                f"| {kind} | {right[True] / len(clips):.1%} | {right[False]} | {run.seconds:.1f} |"
            )


if __name__ == "__main__":
    main()
