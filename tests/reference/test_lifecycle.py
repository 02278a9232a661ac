"""One job through months of its life, with kills at each step, against a model of its rows."""

import io
import itertools
import shutil
import signal
import tarfile

import duckdb
import pyarrow.parquet
import pytest
import soundfile

from conftest import SAMPLE, earrow, sql, sweep

# Chunks of four seconds, of which the first is cut into pieces of $head.
RECIPE = """-- $head = 4
-- partition by: is_first
WITH chunks AS (
  SELECT *, CASE WHEN tstart < 4 THEN tstart + $head ELSE tstart + 4 END AS tend,
         CASE WHEN tstart < 4 THEN tstart / $head ELSE 4 / $head + tstart / 4 - 1 END AS i
  FROM (SELECT shard, key, audio,
               unnest(array_concat(range(0, 4, $head), range(4, floor(duration(audio))::BIGINT - 3, 4))) AS tstart
        FROM recordings)
)
SELECT shard, key AS src_key, key || '_' || i AS key, slice(audio, tstart, tend) AS audio, tstart::DOUBLE AS tstart,
       tend::DOUBLE AS tend, tstart < 4 AS is_first, 'from ' || tstart AS text, 'none' AS model
FROM chunks
"""
SECONDS = {"kitchen": 8, "lighthouse": 33, "station": 4}
# What is said in the stretches that get relabelled, from the sample's transcripts.
SAID = {("station", 0, 4): "train", ("kitchen", 4, 8): "sugar", ("lighthouse", 4, 8): "keeper"}


class Model:
    """What the rows must be. Changes belong to a recording's name, a start and an end."""

    def __init__(self):
        self.recordings, self.head, self.fixes, self.relabelled = set(), 4, {}, set()

    def rows(self):
        for name in sorted(self.recordings):
            edges = [*range(0, 4, self.head), *range(4, SECONDS[name] + 1, 4)]
            for i, (tstart, tend) in enumerate(itertools.pairwise(edges)):
                stretch = (name, tstart, tend)
                heard = SAID[stretch] if stretch in self.relabelled else f"from {tstart}"
                row = {"key": f"{name}_{i}", "stretch": stretch, "text": heard, "model_text": heard}
                row |= {"speaker": None, "keep": True, "corrected": stretch in self.fixes}
                yield row | self.fixes.get(stretch, {})


def observed(row):
    """A row of the job in the model's form, in which a transcript is its telling word."""
    stretch = (row["src_key"], row["tstart"], row["tend"])

    def plain(text):
        return SAID[stretch] if row["model"] != "none" and SAID[stretch] in text.lower() else text

    found = {"key": row["key"], "stretch": stretch, "text": plain(row["text"])}
    found["model_text"] = plain(row.get("model_text") or row["text"])
    unchanged = {"speaker": None, "keep": True, "corrected": False}
    return found | {name: row.get(name, value) for name, value in unchanged.items()}


def labels(rows):
    return [(row["key"], row["stretch"], row["text"]) for row in rows]


def through_earrow():
    return [observed(row) for row in sql("SELECT * FROM read_dataset('out') ORDER BY key")]


def through_duckdb():
    rows = duckdb.sql("FROM 'out/data/**/*.parquet' ORDER BY key").arrow().read_all()
    return [observed(row) for row in rows.to_pylist()]


@pytest.fixture
def life(tmp_path, monkeypatch, failing_disk):
    """A model, and a function that runs a command: killed at several points, and then again."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "r.sql").write_text(RECIPE)
    model, out, before = Model(), tmp_path / "out", tmp_path / "before"

    def step(*command, written=out, is_atomic=True):
        def run(kill_at, status):
            shutil.rmtree(written, ignore_errors=True)
            if before.exists():
                shutil.copytree(before, written)
            (log := tmp_path / "log").write_text("")
            fault = {"FAULT_ROOT": str(written), "FAULT_AT": str(kill_at), "FAULT_LOG": str(log)}
            env = fault | {"LD_PRELOAD": str(failing_disk), "FAULT_KILLS": "1"}
            done = earrow(*command, env=env, status=None)
            assert done.returncode in status, (command, kill_at, done.stderr)
            return len(log.read_text().splitlines())

        shutil.rmtree(before, ignore_errors=True)
        if written.exists():
            shutil.copytree(written, before)
        old, new = through_earrow() if out.exists() else [], list(model.rows())
        operations = run(-1, [0])
        assert through_earrow() == new and operations > 1, command
        for kill_at in sweep(range(operations), 3):
            run(kill_at, [-signal.SIGKILL, 0])
            if is_atomic:
                assert through_earrow() in (old, new), (command, kill_at)
            earrow(*command)
            assert through_earrow() == new, (command, kill_at)
            assert labels(through_duckdb()) == labels(new), (command, kill_at)

    return model, step


def test_growth_correction_new_chunks_relabelling_removal_and_export(life, tmp_path):
    model, step = life
    run = ["run", "r.sql", "in", "-o", "out"]

    def add(name):
        with tarfile.open(SAMPLE) as tar:
            tar.extract(f"{name}.flac", "in", filter="data")
        model.recordings.add(name)

    add("kitchen")
    add("lighthouse")
    step(*run, is_atomic=False)

    (tmp_path / "fixes.csv").write_text(
        "key,text,speaker,keep\n"
        "kitchen_0,Cut the apples,,\n"
        'lighthouse_1,"Every evening, he climbs",ann,\n'
        "lighthouse_3,,,FALSE\n"
    )
    model.fixes = {
        ("kitchen", 0, 4): {"text": "Cut the apples"},
        ("lighthouse", 4, 8): {"text": "Every evening, he climbs", "speaker": "ann"},
        ("lighthouse", 12, 16): {"keep": False},
    }
    step("correct", "out", "fixes.csv")

    add("station")
    step(*run, is_atomic=False)

    # Every key now names other audio, and the corrected stretch of `kitchen` is no row.
    model.head = 2
    run += ["-p", "head=2"]
    step(*run, "--overwrite", is_atomic=False)
    unmatched = earrow("history", "out").stdout.decode().partition("no longer match")[2]
    assert "kitchen_0" in unmatched and "lighthouse" not in unmatched

    model.relabelled = {("kitchen", 4, 8), ("lighthouse", 4, 8)}
    step("relabel", "out", "--where", "tstart = 4", "--model", "tiny", "--language", "en")

    (tmp_path / "more.csv").write_text("key,text\nkitchen_2,A mistake\n")
    model.fixes["kitchen", 4, 8] = {"text": "A mistake"}
    step("correct", "out", "more.csv")
    del model.fixes["kitchen", 4, 8]
    step("undo", "out", "--change", "3")

    model.recordings.remove("station")
    step("remove", "out", "--where", "key = 'station_1'", "--yes")
    assert b"nothing new" in earrow(*run).stderr

    step("export", "out", "-o", "hub", "--format", "hf", written=tmp_path / "hub")
    exported = pyarrow.parquet.read_table("hub/data").sort_by("key").to_pylist()
    kept = [row for row in model.rows() if row["keep"]]
    assert labels(map(observed, exported)) == labels(kept)
    for row, expected in zip(exported, kept, strict=True):
        name, tstart, tend = expected["stretch"]
        whole, rate = soundfile.read(f"in/{name}.flac", dtype="int16")
        clip, _ = soundfile.read(io.BytesIO(row["audio"]["bytes"]), dtype="int16")
        assert (clip == whole[tstart * rate : tend * rate]).all()

    # With the first chunks back, so is the correction. A new job has no relabelled rows.
    model.head, model.relabelled = 4, set()
    earrow(*run[:-2], "--overwrite")
    assert through_earrow() == list(model.rows())
