"""Memory, temporary files and work stay in proportion to the job, whatever a file holds or claims."""

import functools
import io
import os
import resource
import subprocess
import tarfile

import numpy as np
import pyarrow
import pyarrow.parquet
import soundfile

from conftest import earrow, ffmpeg, sql
from places import Place, noise, tar

MEGABYTE = 1 << 20


def limited(which, megabytes):
    return functools.partial(resource.setrlimit, which, (megabytes * MEGABYTE,) * 2)


def test_a_page_that_does_not_fit_is_refused_before_it_is_read(tmp_path):
    wav = noise(0, 30)
    cells = [{"bytes": wav[:-2] + n.to_bytes(2, "little"), "path": f"{n}.wav"} for n in range(100)]
    # pyarrow looks at a page's size only every 1,024 rows, so this one has 46 MB.
    pyarrow.parquet.write_table(pyarrow.table({"audio": cells}), tmp_path / "x.parquet")
    query = f"SELECT sum(duration(audio)) AS s FROM read_audio('{tmp_path}/x.parquet')"
    assert sql(query, flags=["--memory", "256M"]) == [{"s": 3000}]
    assert b"over the limit of 32.00 MiB" in earrow("sql", "--memory", "128M", query).stderr


def test_a_table_is_printed_in_pieces():
    query = "SELECT repeat('x', 1000) || value AS t FROM range(0, 60000)"
    earrow(
        "sql",
        "--threads",
        "1",
        query,
        stdout=subprocess.DEVNULL,
        preexec_fn=limited(resource.RLIMIT_DATA, 250),
    )


def test_an_array_that_grows_when_it_is_parsed_fails_alone(tmp_path):
    array = io.BytesIO()
    np.save(array, np.zeros(2 * MEGABYTE, np.uint8))
    small = io.BytesIO()
    np.save(small, np.ones(2, np.uint8))
    Place.on_disk(tmp_path).write(
        {"x.tar": tar({"a.npy": small.getvalue(), "b.npy": array.getvalue()})}
    )
    query = f"SELECT key, cardinality(npy) AS n FROM read_webdataset('{tmp_path}/x.tar')"
    assert sql(query, flags=["--memory", "128M"]) == [{"key": "a", "n": 2}, {"key": "b", "n": None}]


def test_a_slice_is_decoded_without_the_rest_of_its_recording(tmp_path):
    samples = (np.arange(16_000 * 1200) // 16_000).astype(np.int16)
    soundfile.write(tmp_path / "a.flac", samples, 16_000)
    query = f"SELECT samples(slice(audio('{tmp_path}/a.flac'), 1000, 1001))[1] * 32768 AS n"
    # Its samples have 38 MB, which is more than the cache and a temporary file can hold.
    flags = ["--memory", "64M", "--format", "csv"]
    done = earrow("sql", *flags, query, preexec_fn=limited(resource.RLIMIT_FSIZE, 4))
    assert done.stdout.split() == [b"n", b"1000.0"]


def test_the_cells_of_a_plain_table_are_not_kept(tmp_path):
    wav = noise(0, 10)
    cells = [{"bytes": wav[:-2] + n.to_bytes(2, "little"), "path": None} for n in range(400)]
    pyarrow.parquet.write_table(
        pyarrow.table({"audio": cells}), tmp_path / "x.parquet", row_group_size=10
    )
    query = f"SET datafusion.execution.batch_size = 10; SELECT sum(duration(audio)) AS s FROM '{tmp_path}/x.parquet'"
    flags = ["--memory", "256M", "--format", "csv"]
    done = earrow("sql", *flags, query, preexec_fn=limited(resource.RLIMIT_FSIZE, 16))
    assert done.stdout.split() == [b"s", b"4000.0"]


def test_a_member_over_the_limit_fails_alone(tmp_path):
    wav = noise(0, 1)
    with open(tmp_path / "x.tar", "wb") as file:
        for name, size in [("huge.wav", 65 << 30), ("z.wav", len(wav))]:
            member = tarfile.TarInfo(name)
            member.size = size
            file.write(member.tobuf(tarfile.GNU_FORMAT))
            file.write(wav)
            file.seek(size + -size % 512 - len(wav), os.SEEK_CUR)
        file.write(bytes(1024))
    found = sql(f"SELECT key, duration(audio) AS s FROM read_audio('{tmp_path}/x.tar')")
    assert found == [{"key": "huge", "s": None}, {"key": "z", "s": 1}]


def test_a_rate_that_only_the_codec_claims_is_not_believed(tmp_path):
    ffmpeg("-f", "lavfi", "-i", "sine=d=1", "-c:a", "libvorbis", tmp_path / "a.webm")
    content = bytearray((tmp_path / "a.webm").read_bytes())
    rate = content.index(b"\x01vorbis") + 12
    content[rate : rate + 4] = (4_000_000_001).to_bytes(4, "little")
    (tmp_path / "a.webm").write_bytes(content)
    query = f"SELECT samples(audio('{tmp_path}/a.webm'), 16000) IS NULL AS lost"
    done = earrow("sql", "--format", "csv", query, preexec_fn=limited(resource.RLIMIT_DATA, 1000))
    assert done.stdout.split() == [b"lost", b"true"]


def test_a_slice_that_is_decoded_alone_has_the_samples_of_the_whole_or_none(tmp_path):
    source = ["-f", "lavfi", "-i", "anoisesrc=d=310:r=22050:seed=1"]
    ffmpeg(*source, "-ac", "2", "-b:a", "8k", tmp_path / "a.mp3")
    ffmpeg(*source, "-ar", "8000", tmp_path / "a.flac")
    content = bytearray((tmp_path / "a.flac").read_bytes())
    content[len(content) // 2 : len(content) // 2 + 3000] = bytes(3000)
    (tmp_path / "a.flac").write_bytes(content)

    part = "SELECT samples(slice(audio('{}'), 150, 160)) AS s".format
    assert sql(part(tmp_path / "a.flac")) == [{"s": None}]
    whole = f"SELECT samples(audio('{tmp_path}/a.mp3'))[{150 * 22050 + 1}:{160 * 22050}] AS s"
    assert sql(part(tmp_path / "a.mp3")) == sql(whole)
