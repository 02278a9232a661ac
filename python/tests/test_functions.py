"""Python's functions, arrays and data frames in earrow."""

import shutil

import numpy
import pandas
import polars
import pyarrow.parquet
import pytest

import earrow
from conftest import SAMPLE, sample

SECONDS = {"kitchen": 8.323, "lighthouse": 33.328, "station": 4.558}
RECIPE = "SELECT shard, key AS src_key, key, audio, seconds(audio) AS seconds FROM recordings"


def rows(result):
    return result.to_arrow().to_pylist()


def test_a_function_gets_batches_at_its_rate_and_each_row_once(session):
    batches = []

    def seconds(clips):
        batches.append(clips)
        return numpy.array([len(clip) / 8000 for clip in clips])

    session.create_function("seconds", seconds, returns=float, sample_rate=8000, batch_size=2)
    query = "SELECT key, seconds(audio) AS s FROM read_audio($c) WHERE seconds(audio) > 5"
    found = {row["key"]: row["s"] for row in rows(session.sql(query, c=SAMPLE))}
    assert found == pytest.approx({"kitchen": 8.323, "lighthouse": 33.328}, abs=1e-3)
    assert sum(map(len, batches)) == 3 and max(map(len, batches)) <= 2
    assert {clip.dtype.name for batch in batches for clip in batch} == {"float32"}


@pytest.mark.parametrize(
    ("returns", "value"),
    [
        (str, "a"),
        ("FLOAT[]", [0.5, 1.0]),
        (pyarrow.struct({"label": pyarrow.string(), "n": pyarrow.int64()}), {"label": "x", "n": 1}),
        (bool, None),
    ],
)
def test_a_function_returns_any_type_also_in_an_export(session, returns, value, tmp_path):
    session.create_function("f", lambda clips: [value] * len(clips), returns)
    query = f"SELECT key, audio, f(audio) AS value FROM read_audio('{SAMPLE}')"
    session.export(query, tmp_path)
    assert pyarrow.parquet.read_table(tmp_path / "data")["value"].to_pylist() == [value] * 3


def test_an_exception_fails_its_recording_alone_and_a_rerun_does_only_that(session, tmp_path):
    (recipe := tmp_path / "r.sql").write_text(RECIPE)
    seen = []

    def fragile(clips):
        return [len(clip) / 16000 / (len(clip) < 30 * 16000) for clip in clips]

    def mended(clips):
        seen.extend(clips)
        return [len(clip) / 16000 for clip in clips]

    session.create_function("seconds", fragile, float)
    assert session.run(recipe, SAMPLE, tmp_path / "job", allow_failed=True)[:3] == (2, 0, 1)
    status = "SELECT key, error FROM read_status($job) WHERE status = 'failed'"
    (failed,) = rows(session.sql(status, job=tmp_path / "job"))
    assert failed["key"] == "lighthouse"
    assert all(part in failed["error"] for part in ("Traceback", "fragile", "ZeroDivisionError"))

    session.create_function("seconds", mended, float)
    session.run(recipe, SAMPLE, tmp_path / "job", retry_failed=True)
    found = rows(session.sql("SELECT * FROM read_dataset($job)", job=tmp_path / "job"))
    assert {row["key"]: row["seconds"] for row in found} == pytest.approx(SECONDS, abs=1e-3)
    assert len(seen) == 1


def test_a_function_that_is_misused_says_how(session, tmp_path):
    with pytest.raises(earrow.InvalidError, match="built-in function duration"):
        session.create_function("duration", len, int)
    session.create_function("seconds", lambda clips: [], float)
    with pytest.raises(earrow.InvalidError, match="gave 0 values"):
        rows(session.sql("SELECT seconds(audio) FROM read_audio($c)", c=SAMPLE))
    (recipe := tmp_path / "r.sql").write_text(RECIPE)
    with pytest.raises(earrow.InvalidError, match="a cluster's executors do not have"):
        session.run(recipe, SAMPLE, tmp_path / "job", cluster="df://127.0.0.1:1")


def test_an_array_is_audio_in_a_query_an_export_and_a_job(session, tmp_path):
    samples = (numpy.sin(numpy.arange(8000) / 5) * 9000).astype(numpy.int16)
    clip = earrow.audio(samples, 8000)
    assert rows(session.sql("SELECT duration($clip) AS s", clip=clip)) == [{"s": 1.0}]

    frame = pandas.DataFrame(
        {"key": ["a", "b"], "audio": [clip, earrow.audio(samples[:4000], 8000)]}
    )
    session.export(frame, tmp_path / "hub")
    query = "SELECT samples(audio, 8000) AS s FROM read_audio($hub) WHERE key = 'a'"
    assert rows(session.sql(query, hub=tmp_path / "hub"))[0]["s"] == (samples / 32768).tolist()

    session.run("vad", frame, tmp_path / "job")
    query = "SELECT duration(audio) AS s FROM read_dataset($job) ORDER BY 1"
    assert rows(earrow.Session().sql(query, job=tmp_path / "job")) == [{"s": 0.5}, {"s": 1.0}]
    with pytest.raises(earrow.InvalidError, match="one channel"):
        earrow.audio(numpy.zeros((2, 100)), 8000)


@pytest.mark.parametrize("convert", [lambda r: r, earrow.Result.to_pandas, earrow.Result.to_polars])
def test_a_table_of_references_is_an_input(session, convert, tmp_path):
    query = "SELECT key, audio FROM read_audio($c) WHERE key = 'station'"
    table = convert(session.sql(query, c=SAMPLE))
    assert session.export(table, tmp_path / "hub")[0].seconds == pytest.approx(4.558, abs=1e-3)
    assert [row["src_key"] for row in rows(session.recipe("vad", table))] == ["station"]
    assert session.transcribe(table, tmp_path / "job", model="tiny").new == 1
    assert session.transcribe(table, tmp_path / "job", model="tiny").new == 0


def test_a_frame_of_paths_grows_and_is_corrected_relabelled_and_pruned(session, tmp_path):
    (tmp_path / "a.flac").write_bytes(sample("station.flac"))
    shutil.copyfile(tmp_path / "a.flac", tmp_path / "b.flac")
    job, frame = (
        tmp_path / "job",
        polars.DataFrame({"path": [f"{tmp_path}/{n}.flac" for n in "ab"]}),
    )
    session.transcribe(frame[:1], job, model="tiny")
    assert session.transcribe(frame, job, model="tiny").new == 1

    fixes = session.sql("SELECT key FROM read_dataset($job) ORDER BY key", job=job).to_pandas()
    assert session.correct(job, fixes.assign(text=["Mended.", None])) == 1
    assert session.relabel(job, "true", "tiny", beam_size=2) == 2
    texts = "SELECT text FROM read_dataset($job) ORDER BY key"
    first, second = rows(session.sql(texts, job=job))
    assert first["text"] == "Mended." and "second platform" in second["text"]

    with pytest.raises(earrow.InvalidError, match="would remove 1 recordings.*yes=True"):
        session.remove(job, "NOT corrected")
    assert session.remove(job, "NOT corrected", yes=True) == 1 and session.undo(job) == 2
    assert [(change.command, change.state) for change in session.history(job).changes] == [
        ("correct", "in force"),
        ("relabel", "undone"),
        ("remove", "in force"),
        ("undo", "in force"),
    ]
