"""Time and memory for listing a folder of many files."""

import argparse
import tempfile
from pathlib import Path

import measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earrow", type=Path)
    earrow = parser.parse_args().earrow

    print("| Files | Seconds | Peak MB |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        made = 0
        for count in (20_000, 200_000):
            for number in range(made, count):
                path = Path(folder, f"speaker-{number // 1000:03}", f"utterance-{number:06}.wav")
                path.parent.mkdir(exist_ok=True)
                path.touch()
            made = count
            query = f"SELECT count(key) FROM read_audio('{folder}')"
            runs = [measure.run(earrow, "sql", "--format", "csv", query) for _ in range(3)]
            run = sorted(runs, key=lambda run: run.seconds)[1]
            if run.output.split()[-1] != str(count):
                raise SystemExit(f"listed {run.output}, not {count}")
            print(f"| {count:,} | {run.seconds:.2f} | {run.peak_megabytes:.0f} |")


if __name__ == "__main__":
    main()
