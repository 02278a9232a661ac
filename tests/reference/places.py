"""Folders for a job's input and output, on the disk or in a bucket, and made-up corpora to put there."""

import contextlib
import io
import tarfile
import uuid
from dataclasses import dataclass

import numpy as np
import pyarrow.fs
import pyarrow.parquet
import soundfile

from conftest import sql

# A row for each whole second. Its peak shows that the right samples were read.
PEAKS = """-- partition by: is_odd
SELECT shard, key AS src_key, second, second % 2 = 1 AS is_odd,
       audio_stats(slice(audio, second, second + 1))['peak'] AS peak
FROM (SELECT shard, key, audio, unnest(range(0, floor(duration(audio))::BIGINT)) AS second FROM recordings)
"""


def noise(seed, seconds):
    samples = np.random.default_rng(seed).normal(0, 0.1, int(seconds * 8000))
    file = io.BytesIO()
    soundfile.write(file, samples, 8000, format="WAV", subtype="PCM_16")
    return file.getvalue()


def tar(members, mode="w"):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode=mode) as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


def in_order(rows):
    return sorted((dict(sorted(row.items())) for row in rows), key=repr)


@dataclass
class Place:
    url: str
    path: str
    files: pyarrow.fs.FileSystem
    env: dict

    @staticmethod
    def on_disk(folder):
        return Place(str(folder), str(folder), pyarrow.fs.LocalFileSystem(), {})

    @staticmethod
    def in_store(store):
        path = f"bucket/{uuid.uuid4().hex}"
        return Place(f"s3://{path}", path, store.client, store.env)

    def __truediv__(self, name):
        return Place(f"{self.url}/{name}", f"{self.path}/{name}", self.files, self.env)

    def write(self, contents):
        for name, content in contents.items():
            path = f"{self.path}/{name}"
            if self.files.type_name == "local":
                self.files.create_dir(path.rpartition("/")[0])
            with self.files.open_output_stream(path, compression=None) as stream:
                stream.write(content)

    def read(self):
        """The contents of all files, by name."""
        found = self.files.get_file_info(
            pyarrow.fs.FileSelector(self.path, recursive=True, allow_not_found=True)
        )
        contents = {}
        for path in (file.path for file in found if file.is_file):
            # A writer that is at work may have moved it.
            with contextlib.suppress(FileNotFoundError), self.files.open_input_file(path) as file:
                contents[path.removeprefix(f"{self.path}/")] = file.read()
        return contents

    def plain(self):
        """The rows and the status, as a reader who knows nothing of markers finds them."""
        tables = {"data": [], "status": []}
        for name, content in self.read().items():
            table, *folders, _ = name.split("/")
            if table in tables or name.endswith(".parquet"):
                rows = pyarrow.parquet.ParquetFile(io.BytesIO(content)).read().to_pylist()
                tables[table] += [row | {"folders": folders} for row in rows]
        return {table: in_order(rows) for table, rows in tables.items()}

    def committed(self):
        return in_order(sql(f"SELECT * FROM read_dataset('{self.url}')", self.env))
