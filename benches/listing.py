"""Time and memory for listing a million files, and as many members of a tar and of a zip."""

import argparse
import tarfile
import tempfile
import zipfile
from pathlib import Path

import measure


def write_inputs(folder: Path, count: int) -> list[Path]:
    """A folder, a tar and a zip of `count` empty clips, a thousand to a speaker."""
    loose, tar, archive = (folder / name for name in ("files", "members.tar", "members.zip"))
    with tar.open("wb") as members, zipfile.ZipFile(archive, "w") as zipped:
        for number in range(count):
            name = f"speaker-{number // 1000:03}/utterance-{number:06}.wav"
            (loose / name).parent.mkdir(exist_ok=True, parents=True)
            (loose / name).touch()
            members.write(tarfile.TarInfo(name).tobuf(tarfile.USTAR_FORMAT))
            zipped.writestr(name, b"")
        members.write(bytes(1024))
    return [loose, tar, archive]


def median_run(*command: str | Path) -> measure.Run:
    return sorted((measure.run(*command) for _ in range(3)), key=lambda run: run.seconds)[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earrow", type=Path)
    parser.add_argument("--count", type=int, default=1_000_000)
    given = parser.parse_args()

    print(f"Medians of three, on {measure.processor()}\n")
    print("| Input | Seconds | Peak MB | `inspect`, seconds |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for path in write_inputs(Path(folder), given.count):
            query = f"SELECT count(key) FROM read_audio('{path}')"
            run = median_run(given.earrow, "sql", "--format", "csv", query)
            if run.output.split()[-1] != str(given.count):
                raise SystemExit(f"listed {run.output}, not {given.count}")
            glance = median_run(given.earrow, "inspect", path).seconds
            print(f"| {path.name} | {run.seconds:.2f} | {run.peak_megabytes:.0f} | {glance:.2f} |")


if __name__ == "__main__":
    main()
