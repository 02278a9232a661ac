"""The peer: a job's chunks as 24 kHz FLAC in Hugging Face Parquet, by soundfile, soxr and datasets.

Each recording is decoded once, and the work is spread over all cores.

Usage: peer_export.py JOB SHARD OUTPUT PROCESSES
"""

import io
import itertools
import multiprocessing
import sys
import tarfile
from typing import Any

import pyarrow.parquet
import soundfile
import soxr

RATE = 24_000


def cut(work: tuple[str, list[dict[str, Any]]]) -> list[dict[str, Any]]:
    shard, rows = work
    with tarfile.open(shard) as tar:
        samples, rate = soundfile.read(
            tar.extractfile(f"{rows[0]['src_key']}.flac"), dtype="float32"
        )
    for row in rows:
        clip, flac = samples[int(row["tstart"] * rate) : int(row["tend"] * rate)], io.BytesIO()
        soundfile.write(flac, soxr.resample(clip, rate, RATE), RATE, "PCM_16", format="FLAC")
        row["audio"] = {"bytes": flac.getvalue(), "path": f"{row['key']}.flac"}
    return rows


def main(job: str, shard: str, output: str, processes: str) -> None:
    table = pyarrow.parquet.read_table(f"{job}/data").drop_columns("audio").sort_by("key")
    recordings = itertools.groupby(table.to_pylist(), lambda row: row["src_key"])
    with multiprocessing.Pool(int(processes)) as pool:
        cutting = pool.map_async(cut, [(shard, list(rows)) for _, rows in recordings], chunksize=1)
        # The import is slow, so it goes on while the clips are cut.
        import datasets

        rows = [row for rows in cutting.get() for row in rows]
    dataset = datasets.Dataset.from_list(rows).cast_column("audio", datasets.Audio(RATE))
    dataset.to_parquet(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
