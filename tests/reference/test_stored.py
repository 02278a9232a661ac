"""A job's folder from each released format must open, resume and export in every later release.

In format 1, `in` has the sample's station announcement four times, one for each kind of reference,
and an empty and a bad recording. The job has replaced a part, and was stopped before it had published its last.
Its references are to a bucket, so that they hold on any machine.
"""

import io
import zipfile

import pyarrow
import pyarrow.parquet
import pytest
import soundfile

from conftest import ROOT, earrow, ffmpeg, sql
from places import Place

SAID = "from the second platform"
KINDS = ["cell", "file", "gzip", "range"]


@pytest.fixture
def stored(store):
    place = Place("s3://bucket/format-1", "bucket/format-1", store.client, store.env)
    place.write(Place.on_disk(ROOT / "tests/stored/format-1").read())
    yield place
    store.client.delete_dir(place.path)


def test_it_opens_whole(stored):
    files = [file for name, file in stored.read().items() if "-0.parquet" in name]
    rows = [
        row for file in files for row in pyarrow.parquet.read_table(io.BytesIO(file)).to_pylist()
    ]
    found = sql(f"SELECT * FROM read_dataset('{stored.url}/out') ORDER BY key", stored.env)
    assert found == sorted((row | {"language": "en"} for row in rows), key=lambda row: row["key"])
    assert [row["src_key"] for row in found] == KINDS

    status = sql(f"SELECT key, status FROM read_status('{stored.url}/out')", stored.env)
    expected = dict.fromkeys(KINDS, "ok") | {"bad": "failed", "quiet": "empty"}
    assert {row["key"]: row["status"] for row in status} == expected


def test_it_resumes_with_only_what_is_new(stored):
    command = ["transcribe", f"{stored.url}/in", "-o", f"{stored.url}/out"]
    command += ["--model", "tiny", "--timestamps", "words", "--device", "cpu"]
    assert b"nothing new" in earrow(*command, env=stored.env, status=3).stderr
    # A job keeps the layouts that it began with, and those had no zips.
    with zipfile.ZipFile(zipped := io.BytesIO(), "w") as archive:
        archive.writestr("zipped.opus", stored.read()["in/file.opus"])
    stored.write({"in/new.opus": stored.read()["in/file.opus"], "in/more.zip": zipped.getvalue()})
    assert b"done: 1 recordings" in earrow(*command, env=stored.env, status=3).stderr
    rows = (stored / "out").plain()["data"]
    assert sorted(row["src_key"] for row in rows) == sorted([*KINDS, "new"])
    assert all(SAID in row["text"] and row["words"] for row in rows)


def test_it_can_be_corrected_and_pruned_and_is_as_before_once_that_is_undone(stored, tmp_path):
    out, flags = f"{stored.url}/out", {"env": stored.env}
    before = sql(f"SELECT * FROM read_dataset('{out}') ORDER BY key", stored.env)
    (tmp_path / "fixes.csv").write_text(f"key,text\n{before[0]['key']},Mended.\n")
    earrow("correct", out, tmp_path / "fixes.csv", **flags)
    earrow("remove", out, "--where", "src_key IN ('range', 'bad')", "--yes", **flags)
    texts = {row["src_key"]: row["text"] for row in (stored / "out").plain()["data"]}
    assert texts == {"cell": "Mended.", "file": before[1]["text"], "gzip": before[2]["text"]}

    command = ["transcribe", f"{stored.url}/in", "-o", out, "--model", "tiny"]
    rerun = earrow(*command, "--timestamps", "words", "--device", "cpu", **flags)
    assert b"nothing new" in rerun.stderr
    earrow("undo", out, **flags)
    after = sql(f"SELECT * FROM read_dataset('{out}') ORDER BY key", stored.env)
    assert after == [row | {"corrected": False, "model_text": None} for row in before[:3]]


def test_it_exports_the_sound_that_its_references_point_to(stored, tmp_path):
    earrow("export", f"{stored.url}/out", "-o", tmp_path, "--format", "hf", env=stored.env)
    rows = pyarrow.parquet.read_table(tmp_path / "data").to_pylist()
    whole, rate = soundfile.read(ROOT / "tests/stored/format-1/in/file.opus")
    assert sorted(row["src_key"] for row in rows) == KINDS
    for row in rows:
        clip, clip_rate = soundfile.read(io.BytesIO(row["audio"]["bytes"]))
        expected = whole[round(row["tstart"] * rate) : round(row["tend"] * rate)]
        assert len(clip) / clip_rate == pytest.approx(len(expected) / rate, abs=1e-3)
        assert clip.std() == pytest.approx(expected.std(), rel=0.02)


def test_a_reference_of_the_first_release_keeps_its_timeline_without_the_gaps(tmp_path):
    path = tmp_path / "a.mp4"
    ffmpeg("-f", "lavfi", "-i", "sine=d=4", "-filter:a", "asetpts='PTS+3*gte(T,2)/TB'", path)
    (new,) = sql(f"SELECT audio('{path}') AS audio")
    old = {"audio": new["audio"] | {"fingerprint": "s1:" + new["audio"]["fingerprint"][3:]}}
    earrow("sql", f"COPY (SELECT audio('{path}') AS audio) TO '{tmp_path}/rows.parquet'")
    schema = pyarrow.parquet.read_schema(tmp_path / "rows.parquet")
    pyarrow.parquet.write_table(
        pyarrow.Table.from_pylist([new, old], schema), tmp_path / "rows.parquet"
    )
    rows = sql(
        f"SELECT cardinality(samples(audio, 8000)) / 8000.0 AS seconds FROM '{tmp_path}/rows.parquet'"
    )
    assert [row["seconds"] for row in rows] == pytest.approx([7, 4], abs=0.1)
