"""Queries, results and commands."""

import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import duckdb
import nbclient
import nbformat
import pandas
import polars
import pyarrow
import pyarrow.parquet
import pytest

import earrow
from conftest import EXAMPLES, SAMPLE, sample

KEYS = ["kitchen", "lighthouse", "station"]
HEARD = (
    "SELECT key, audio, transcribe(audio, {model: 'tiny'})['text'] AS text FROM read_audio($input)"
)
# It would take a day.
ENDLESS = """
    SELECT count(transcribe(slice(audio, n * 1e-5, 20), {model: 'tiny'})['text'])
    FROM (SELECT audio, unnest(range(0, 100000)) AS n FROM read_audio($input))
"""


def test_the_command_runs_the_main_job_without_torch(tmp_path):
    assert importlib.util.find_spec("torch") is None
    assert EXAMPLES.parent not in Path(earrow.__file__).parents
    command = Path(sys.executable).with_name("earrow")
    subprocess.run([command, "transcribe", SAMPLE, "-o", tmp_path, "--model", "tiny"], check=True)
    rows = pyarrow.parquet.read_table(tmp_path / "data").to_pylist()
    assert "second platform" in next(row["text"] for row in rows if row["src_key"] == "station")
    assert subprocess.run([command, "transcribe"], capture_output=True, check=False).returncode == 2


def test_pandas_polars_and_duckdb_take_a_result_that_ran_once(session):
    result = session.sql(HEARD, input=SAMPLE)
    assert result.schema.names == ["key", "audio", "text"]
    assert session.usage().model_calls == 0
    assert "lighthouse.flac" in repr(result) and "<audio" in result._repr_html_()

    assert sorted(result.to_pandas()["key"]) == KEYS
    assert sorted(result.to_polars()["key"]) == sorted(polars.DataFrame(result)["key"]) == KEYS
    assert duckdb.sql("SELECT key FROM result WHERE text LIKE '%apples%'").fetchall() == [
        ("kitchen",)
    ]
    assert sum(batch.num_rows for batch in result) == pyarrow.table(result).num_rows == 3
    assert result.head(2).to_arrow().num_rows == 2
    assert session.usage().model_calls == 3


def test_a_jobs_rows_keep_their_audio_through_each_kind_of_frame(session, tmp_path):
    session.run("chunks", SAMPLE, tmp_path, params={"max_seconds": 6})
    rows = session.sql(
        "SELECT key, tend - tstart AS seconds, audio FROM read_dataset($job)", job=tmp_path
    )
    for frame in rows, rows.to_arrow(), rows.to_pandas(), rows.to_polars(), rows.to_polars().lazy():
        session.register("rows", frame)
        found = session.sql("SELECT seconds, duration(audio) AS heard FROM rows").to_pandas()
        assert len(found) > 8 and list(found["heard"]) == pytest.approx(list(found["seconds"]))
    session.unregister("rows")
    with pytest.raises(earrow.InvalidError, match="not found"):
        session.sql("SELECT * FROM rows")


def test_parameters_are_values_and_never_sql():
    text = "'; DROP TABLE x; -- $n"
    row = earrow.sql(
        "SELECT $text AS text, $n + 1 AS n, $x AS x, $no AS no, $query AS list, $options['a'] AS a",
        text=text,
        n=-3,
        x=1e-7,
        no=None,
        query=pandas.Series([1, 2]),
        options={"a": True},
    )
    expected = {"text": text, "n": -2, "x": 1e-7, "no": None, "list": [1, 2], "a": True}
    assert row.to_arrow().to_pylist() == [expected]


def test_statements_take_effect_at_once(session, tmp_path):
    session.sql("CREATE VIEW v AS SELECT 7 AS n; SET earrow.model = 'tiny'")
    session.sql(f"COPY (SELECT * FROM v) TO '{tmp_path}/v.parquet'")
    assert pyarrow.parquet.read_table(tmp_path / "v.parquet").to_pylist() == [{"n": 7}]
    assert session.sql("SHOW earrow.model").to_arrow()["value"].to_pylist() == ["tiny"]


def test_showing_and_iterating_take_only_what_they_need(session):
    endless = session.sql("SELECT value FROM range(0, 1000000000000)")
    assert repr(endless).endswith("the first 10 rows")
    # Far more than a result keeps.
    count = 0
    for batch in endless:
        count += batch.num_rows
        if count > 40_000_000:
            break
    assert batch["value"][-1].as_py() == count - 1
    assert endless.head(2).to_arrow()["value"].to_pylist() == [0, 1]


def test_errors_are_exceptions_and_warnings_are_logged(session, tmp_path, caplog):
    with pytest.raises(ValueError, match="unknown option 'modle'"):
        session.sql("SELECT transcribe('a.wav', {modle: 'tiny'})").to_arrow()
    with pytest.raises(earrow.InvalidError, match=r"\$n was given no value"):
        session.sql("SELECT $n")
    with pytest.raises(earrow.InvalidError, match="--max-secs"):
        session.transcribe(SAMPLE, tmp_path, max_secs=3)
    with pytest.raises(TypeError, match="register"):
        session.sql("SELECT $x", x=object())

    (tmp_path / "bad.wav").write_text("<html>")
    lengths = "SELECT duration(audio) AS seconds FROM read_audio($input)"
    with pytest.raises(earrow.DataError, match="bad.wav"):
        session.sql(lengths, input=tmp_path).to_arrow()
    session.sql("SET earrow.on_error = 'warn'")
    assert session.sql(lengths, input=tmp_path).to_arrow().to_pylist() == [{"seconds": None}]
    assert "bad.wav" in caplog.text


def test_each_session_gets_its_own_messages(tmp_path, caplog):
    def run(name):
        (tmp_path / name).mkdir()
        for n in range(30):
            (tmp_path / name / f"{name}-{n}.wav").write_bytes(b"")
        session = earrow.Session(threads=1)
        session.sql("SET earrow.on_error = 'warn'")
        session.sql(
            "SELECT audio_hash(audio) FROM read_audio($input)", input=tmp_path / name
        ).to_arrow()

    threads = [threading.Thread(target=run, name=name, args=[name]) for name in ("one", "two")]
    for act in (threading.Thread.start, threading.Thread.join):
        list(map(act, threads))
    assert sum(f"{note.threadName}-" in note.message for note in caplog.records) == 60


def test_rows_do_not_take_the_labels_of_a_registered_frame(session):
    session.register("t", pandas.DataFrame({"n": range(10)}).iloc[3:6])
    assert list(session.sql("SELECT * FROM t ORDER BY n DESC").to_pandas().index) == [0, 1, 2]


def test_commands_share_the_sessions_models_and_tables(session, tmp_path, capsys):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/-a.flac").write_bytes(sample("station.flac"))
    (tmp_path / "in/b.flac").write_bytes(b"")
    flags = {"model": "tiny", "prompt": "--help", "fallback": False, "partition_by": []}
    with pytest.raises(earrow.FailedRecordingsError) as raised:
        session.transcribe(tmp_path / "in", tmp_path / "out", **flags)
    assert raised.value.summary == (1, 0, 1, 1, 2)
    assert (
        session.transcribe(tmp_path / "in", tmp_path / "out", allow_failed=True, **flags).new == 0
    )
    heard, calls = session.sql(HEARD, input=SAMPLE), session.usage().model_calls
    splits = session.export(heard, tmp_path / "hub", split={"test": 1}, loudness=-23)
    assert [(split.name, split.rows) for split in splits] == [("test", 3)]
    assert session.usage().model_calls == calls + 3
    said = capsys.readouterr()
    assert (said.out + said.err).count("using openai/whisper-tiny") == 1


def test_keywords_take_python_values_and_the_texts_of_flags(
    session: earrow.Session, tmp_path: Path, capsys: pytest.CaptureFixture[str]
) -> None:
    job = tmp_path / "job"
    done = session.run(
        "wav2vec2", SAMPLE, job, limit="2", partition_by="none", commit_every=0.5, overwrite=False
    )
    assert (done.ok, done.new) == (2, 2) and "| clips | skipped |" in capsys.readouterr().out
    flags = {"columns": ["key", "audio"], "max_shard_size": "1K", "map_root": {"/a,b": "/c"}}
    (split,) = session.export(job, tmp_path / "set", "webdataset", split="dev=1", **flags)
    assert (split.name, split.files, split.rows) == ("dev", done.rows, done.rows)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"limit": -1}, "invalid value '-1' for '--limit'"),
        ({"model": True}, "not a switch"),
        ({"overwrite": "yes"}, "expected True or False"),
        ({"vad": "loud"}, "silero or shards or none"),
        ({"timestamps": "letters"}, "none or segments or words"),
        ({"rank": 0}, "needs '--world-size'"),
        ({"cluster": "df://127.0.0.1:1", "threads": 1}, "cannot be used with '--threads'"),
    ],
)
def test_bad_keywords_are_refused(
    session: earrow.Session, tmp_path: Path, flags: dict[str, object], message: str
) -> None:
    with pytest.raises(earrow.InvalidError, match=message):
        session.transcribe(SAMPLE, tmp_path / "out", **flags)
    assert not (tmp_path / "out").exists()


def test_ctrl_c_stops_a_query_while_other_threads_run(session):
    # A shell has its background jobs ignore the signal.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    result = session.sql(ENDLESS, input=SAMPLE)

    def interrupt():
        # This thread only gets here if the query has let go of the interpreter.
        while session.usage().model_calls == 0:
            time.sleep(0.05)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        result.to_arrow()
    assert session.sql(HEARD, input=SAMPLE).to_arrow().num_rows == 3
    calls = session.usage().model_calls
    time.sleep(0.5)
    assert session.usage().model_calls == calls


def test_the_interpreter_ends_cleanly_while_a_query_is_under_way():
    rows = ENDLESS.replace("count(", "(")
    script = f"import earrow; r = earrow.sql({rows!r}, input={str(SAMPLE)!r}); print(r.head(1))"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0 and "lighthouse" in done.stdout, done.stderr


def test_the_example_notebook_runs(tmp_path):
    shutil.copy(SAMPLE, tmp_path)
    notebook = nbformat.read(EXAMPLES / "curate.ipynb", as_version=4)
    # Parakeet is too large a download for a test.
    for cell in notebook.cells:
        cell.source = cell.source.replace('"parakeet"', '"small"')
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [out.get("data", {}) for cell in notebook.cells for out in cell.get("outputs", [])]
    assert any("image/png" in data for data in shown)
    assert any("<audio" in data.get("text/html", "") for data in shown)
    rows = pyarrow.parquet.read_table(tmp_path / "out/dataset/data").to_pylist()
    assert len(rows) > 5 and all(
        row["confidence"] >= 0.9 and row["audio"]["bytes"].startswith(b"fLaC") for row in rows
    )
