"""The time to correct 1,000 rows of a job of a million, and to read it before and after.

All recordings have the same audio, which is the hardest case for telling whose a correction is.
"""

import argparse
import random
import shutil
import statistics
import tempfile
from pathlib import Path

import measure
from scale import write_shards

RECORDINGS, ROWS_EACH, FIXES = 100_000, 10, 1000
RECIPE = f"""
SELECT key || '_' || i AS key, shard, key AS src_key, i, slice(audio, i * 0.01, (i + 1) * 0.01) AS audio,
       repeat(md5(key || i) || ' ', 3) AS text, -0.1 * i AS avg_logprob
FROM (SELECT shard, key, audio, unnest(range(0, {ROWS_EACH})) AS i FROM recordings)
"""
READS = {
    "the texts": "SELECT max(text) FROM read_dataset('{}')",
    "all columns": "COPY (SELECT * FROM read_dataset('{0}')) TO '{0}.arrow' STORED AS ARROW",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earrow", type=Path)
    earrow = parser.parse_args().earrow

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        job, copy, fixes = folder / "job", folder / "copy", folder / "fixes.csv"
        write_shards(folder / "in", 100, RECORDINGS // 100)
        (folder / "r.sql").write_text(RECIPE)
        measure.run(earrow, "run", folder / "r.sql", folder / "in", "-o", job)
        listing = f"SELECT key FROM read_dataset('{job}') ORDER BY key"
        keys = measure.run(earrow, "sql", "--format", "csv", listing).output.split()[1:]

        def files(of: Path) -> set[str]:
            return {file.name for file in (of / "data").iterdir()}

        def read_ratio(query: str) -> float:
            def seconds(of: Path) -> float:
                return float(measure.run(earrow, "sql", query.format(of)).seconds)

            before, after = zip(*[(seconds(job), seconds(copy)) for _ in range(7)], strict=True)
            return float(statistics.median(after) / statistics.median(before))

        print(f"{len(keys):,} rows, on {measure.processor()}\n")
        reads = "".join(f" Reading {what}, after ÷ before |" for what in READS)
        print(f"| The rows are | Seconds | Peak MB | Files rewritten |{reads}\n{'|---' * 6}|")
        choices = {
            "together": keys[:FIXES],
            "spread at random": random.Random(0).sample(keys, FIXES),
        }
        for where, chosen in choices.items():
            fixes.write_text("key,text\n" + "".join(f"{key},mended\n" for key in chosen))
            runs = []
            for _ in range(3):
                shutil.rmtree(copy, ignore_errors=True)
                shutil.copytree(job, copy)
                runs.append(measure.run(earrow, "correct", copy, fixes))
            run = sorted(runs, key=lambda run: run.seconds)[1]
            rewritten = f"{len(files(job) - files(copy))} of {len(files(job))}"
            ratios = "".join(f" {read_ratio(query):.2f} |" for query in READS.values())
            print(
                f"| {where} | {run.seconds:.1f} | {run.peak_megabytes:.0f} | {rewritten} |{ratios}"
            )


if __name__ == "__main__":
    main()
