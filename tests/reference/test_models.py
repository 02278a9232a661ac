"""Whisper against transformers, and VAD against Silero's own package."""

import zlib

import duckdb
import numpy
import polars
import pyarrow.parquet
import pytest
import silero_vad
import soundfile
import torch

import corpora
import reference_whisper
from conftest import DATA, earrow, sql


@pytest.fixture(scope="module")
def chapters(tmp_path_factory):
    """A shard of two long recordings, and their transcripts."""
    shard = tmp_path_factory.mktemp("long") / "long.tar"
    return shard, corpora.long_recordings(DATA / "librispeech" / "test-clean" / "121", shard)[0]


@pytest.fixture(scope="module")
def job(chapters, tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    earrow("transcribe", chapters[0], "-o", folder, "--model", "tiny", "--precision", "f32")
    return folder


def test_f32_gives_the_text_and_numbers_of_transformers(chapters, job):
    rows = sql(f"SELECT * FROM read_dataset('{job}') ORDER BY key")
    whisper = reference_whisper.Greedy("openai/whisper-tiny")
    assert len(rows) >= 6
    for row, samples in zip(rows, corpora.chunks(chapters[0], rows), strict=True):
        expected = whisper.transcribe(samples)
        assert (row["text"], row["language"]) == (expected.text, expected.language)
        assert row["avg_logprob"] == pytest.approx(expected.avg_logprob, abs=1e-3)
        assert row["language_prob"] == pytest.approx(expected.language_prob, abs=1e-3)
        assert row["no_speech_prob"] == pytest.approx(expected.no_speech_prob, abs=1e-3)
        text = row["text"].encode()
        assert row["compression_ratio"] == pytest.approx(
            len(text) / len(zlib.compress(text)), rel=0.03
        )


@pytest.mark.parametrize("size", ["base", "small"])
def test_larger_models_give_the_text_of_transformers(size):
    whisper = reference_whisper.Greedy(f"openai/whisper-{size}")
    rows = sql(
        f"SELECT samples(audio, 16000) AS samples, transcribe(audio, {{model: '{size}', precision: 'f32'}}) AS t "
        f"FROM read_audio('{DATA}/multilingual') WHERE key ~ 'de_20279970|ru_19157554'"
    )
    assert len(rows) == 2
    for row in rows:
        expected = whisper.transcribe(numpy.float32(row["samples"]))
        assert (row["t"]["text"], row["t"]["language"]) == (expected.text, expected.language)
        assert row["t"]["avg_logprob"] == pytest.approx(expected.avg_logprob, abs=1e-3)


@pytest.mark.parametrize(("seconds", "window"), [(5, 10), (5.1, 15), (20, 25), (20.1, 30)])
def test_a_fitted_window_is_transformers_with_fewer_positions(chapters, seconds, window):
    (row,) = sql(
        f"""SELECT samples(audio) AS samples, transcribe(audio, {{model: 'tiny', precision: 'f32', window: 'fit'}}) AS t
            FROM (SELECT slice(audio, 0, {seconds}) AS audio FROM read_audio('{chapters[0]}') LIMIT 1)"""
    )
    whisper = reference_whisper.Greedy("openai/whisper-tiny", window)
    expected = whisper.transcribe(numpy.float32(row["samples"]))
    assert row["t"]["text"] == expected.text
    assert row["t"]["avg_logprob"] == pytest.approx(expected.avg_logprob, abs=1e-3)


def test_thinned_padding_gives_what_the_full_window_does_in_transformers():
    clips = f"(SELECT * FROM read_audio('{DATA}/librispeech') WHERE duration(audio) BETWEEN 2 AND 8 LIMIT 12)"
    rows = sql(
        f"SELECT samples(audio) AS samples, transcribe(audio, {{fallback: false}}) AS t FROM {clips}"
    )
    whisper = reference_whisper.Greedy("openai/whisper-base")
    pairs = [(row["t"], whisper.transcribe(numpy.float32(row["samples"]))) for row in rows]
    gaps = [
        found["avg_logprob"] - expected.avg_logprob
        for found, expected in pairs
        if found["text"] == expected.text
    ]
    assert len(gaps) >= 9 and numpy.abs(gaps).mean() < 0.015


@pytest.mark.parametrize(("model", "window"), [("tiny", "fit"), ("base", "thin")])
def test_a_suspect_result_in_a_quicker_window_is_done_again_in_a_full_one(model, window):
    # Told the wrong language, the model is often unsure, or loops.
    call = "transcribe(audio, {{model: '{1}', language: 'hi', fallback: false, window: '{0}'}}) AS {0}_window"
    rows = sql(
        f"SELECT {call.format(window, model)}, {call.format('full', model)} FROM read_audio('{DATA}/multilingual') LIMIT 8"
    )
    suspects = [row for row in rows if row[f"{window}_window"]["suspect"]]
    assert suspects and all(row[f"{window}_window"] == row["full_window"] for row in suspects)


@pytest.mark.parametrize(("precision", "margin"), [("int8", 3), ("f16", 0.3)])
def test_each_precision_is_about_as_accurate_as_f32(chapters, job, tmp_path, precision, margin):
    shard, transcripts = chapters
    earrow("transcribe", shard, "-o", tmp_path, "--model", "tiny", "--precision", precision)
    wer, f32 = (
        corpora.wer(transcripts, corpora.texts_of_job(folder)) for folder in (tmp_path, job)
    )
    # One word of these recordings is 0.35 points; `benches/run accuracy` has the close comparison.
    assert wer < f32 + margin and f32 < 20


def test_vad_finds_the_segments_that_silero_does():
    model = silero_vad.load_silero_vad(onnx=True)
    for path in [
        DATA / "longform/ami_tst00.wav",
        *sorted((DATA / "librispeech").rglob("*-0002.flac"))[:8],
    ]:
        samples = torch.from_numpy(soundfile.read(path, dtype="float32")[0])
        expected = [
            (s["start"], s["end"]) for s in silero_vad.get_speech_timestamps(samples, model)
        ]
        found = sql(f"SELECT unnest(vad('{path}', {{max_seconds: 60}})) AS s")
        assert [
            (round(r["s"]["tstart"] * 16000), round(r["s"]["tend"] * 16000)) for r in found
        ] == expected


def test_other_tools_read_a_job_with_no_help(job):
    expected = sorted(
        (row["key"], row["language"], row["text"])
        for row in sql(f"SELECT * FROM read_dataset('{job}')")
    )
    tables = [
        pyarrow.parquet.read_table(job / "data"),
        duckdb.sql(f"SELECT * FROM '{job}/data/**/*.parquet'").to_arrow_table(),
        polars.read_parquet(job / "data").to_arrow(),
    ]
    for table in tables:
        assert (
            sorted((row["key"], row["language"], row["text"]) for row in table.to_pylist())
            == expected
        )
        assert table["audio"][0]["uri"].as_py().endswith("/long.tar")
    assert duckdb.sql(f"SELECT sum(rows) FROM '{job}/status/*.parquet'").fetchall() == [
        (len(expected),)
    ]
