"""Speech that is easily lost: one short word, and a sentence far softer than its neighbour."""

import jiwer
import numpy as np
import pyarrow.parquet
import soundfile

from conftest import DATA, earrow, sql


def transcribe(source, job):
    earrow("transcribe", source, "-o", job, "--model", "tiny", "--language", "en")


def test_no_spoken_digit_is_called_empty(tmp_path):
    (table,) = (DATA / "layouts/hf_parquet_fsdd").rglob("*.parquet")
    clips = [row["audio"]["bytes"] for row in pyarrow.parquet.read_table(table).to_pylist()]
    (tmp_path / "in").mkdir()
    for number, clip in enumerate(sorted(clips, key=len)[:12]):
        (tmp_path / f"in/{number}.wav").write_bytes(clip)
    transcribe(tmp_path / "in", tmp_path / "job")
    assert sql(f"SELECT status FROM read_status('{tmp_path}/job')") == [{"status": "ok"}] * 12


def test_a_sentence_thirty_decibels_down_is_written_too(tmp_path):
    clips = sql(
        f"SELECT samples(audio) AS x, normalize_text(text) AS text FROM read_audio('{DATA}/librispeech')"
        " WHERE duration(audio) BETWEEN 5 AND 7 ORDER BY key"
    )
    loud, soft = clips[0], clips[-1]
    samples = np.concatenate([loud["x"], np.array(soft["x"]) * 10 ** (-30 / 20)])
    soundfile.write(tmp_path / "a.wav", samples, 16000, "FLOAT")
    transcribe(tmp_path / "a.wav", tmp_path / "job")
    rows = sql(
        f"SELECT normalize_text(text) AS text FROM read_dataset('{tmp_path}/job') ORDER BY i"
    )
    heard = " ".join(row["text"] for row in rows)
    assert jiwer.wer(f"{loud['text']} {soft['text']}", heard) < 0.2
