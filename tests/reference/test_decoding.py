"""Timestamps, beams, prompts, translation and the fallback, against OpenAI's package."""

import numpy as np
import pytest

import corpora
import reference_openai
from conftest import DATA, earrow, sql, sweep

MULTILINGUAL = f"read_audio('{DATA}/multilingual')"
CHAPTER = f"read_audio('{DATA}/librispeech/test-clean/121/121726')"


@pytest.fixture(scope="module")
def openai():
    return reference_openai.OpenAi("openai/whisper-tiny")


def heard(table, options="", where="true", batch_size=32):
    """Each recording's transcript, with its key and samples."""
    options = f"{{model: 'tiny', precision: 'f32', {options}}}"
    rows = sql(
        f"SET earrow.batch_size = {batch_size}; SELECT key, samples(audio, 16000) AS samples, "
        f"transcribe(audio, {options}) AS t FROM {table} WHERE {where} ORDER BY key"
    )
    return [row["t"] | {"key": row["key"], "samples": np.float32(row["samples"])} for row in rows]


def without_samples(rows):
    return [row | {"samples": None} for row in rows]


def test_segments_and_words_are_those_of_openai(openai, tmp_path):
    shard = tmp_path / "long.tar"
    corpora.long_recordings(DATA / "librispeech" / "test-clean" / "121", shard)
    jobs = []
    for kind in ("segments", "words"):
        flags = ["--model", "tiny", "--precision", "f32", "--timestamps", kind]
        earrow("transcribe", shard, "-o", tmp_path / kind, *flags)
        jobs.append(corpora.rows_of_job(tmp_path / kind))
    found = openai.compare(list(corpora.chunks(shard, jobs[0])), *jobs)
    assert found.equal_segments == found.chunks >= 6
    assert len(found.probabilities) > 0.95 * found.words > 200
    assert np.percentile(found.seconds, 90) < 1e-6 and np.median(found.probabilities) < 1e-4


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("beam_size: 5", {"beam_size": 5}),
        ("prompt: 'HANGED, HAY FEVER — and so on'", {"prompt": "HANGED, HAY FEVER — and so on"}),
    ],
)
def test_beams_and_a_prompt_give_the_text_of_openai(openai, ours, theirs):
    rows, plain = (
        heard(CHAPTER, f"language: 'en', {o}", "key < '121-121726-0006'") for o in (ours, "seed: 0")
    )
    for row in sweep(rows, 2):
        expected = openai.decode(row["samples"], language="en", **theirs)
        assert row["text"] == expected.text
        assert row["avg_logprob"] == pytest.approx(expected.avg_logprob, abs=1e-3)
    assert [row["text"] for row in rows] != [row["text"] for row in plain]


def test_a_batch_of_languages_gets_what_each_clip_gets_alone_and_from_openai(openai):
    rows = heard(MULTILINGUAL, "fallback: false")
    assert len(rows) == 18 and len({row["language"] for row in rows}) >= 8
    assert without_samples(rows) == without_samples(
        heard(MULTILINGUAL, "fallback: false", batch_size=1)
    )
    for row in sweep(rows, 6):
        expected = openai.decode(row["samples"])
        assert (row["language"], row["text"]) == (expected.language, expected.text)


def test_translation_in_the_language_of_a_column(openai):
    options = "task: 'translate', language: split_part(key, '_', 3), fallback: false"
    rows = heard(MULTILINGUAL, options, "key ~ '_(de|fr|zh-CN)_'")
    assert [row["language"] for row in rows] == ["de", "de", "fr", "fr", "zh", "zh"]
    for row in rows:
        expected = openai.decode(row["samples"], language=row["language"], task="translate")
        assert row["text"] == expected.text


def test_a_bad_result_is_tried_again_by_its_seed_and_flagged_if_it_stays_bad():
    # In a language that is not theirs, these clips make the model loop or lose its nerve.
    def run(options, **more):
        return without_samples(
            heard(MULTILINGUAL, f"language: 'cy', {options}", "key ~ '_(ja|ar)_'", **more)
        )

    def is_bad(row):
        return row["compression_ratio"] > 2.4 or row["avg_logprob"] < -1 or row["truncated"]

    first, second = run("fallback: false"), run("seed: 1")
    assert all(row["suspect"] == is_bad(row) for row in first + second)
    loops = [n for n, row in enumerate(first) if row["compression_ratio"] > 2.4]
    assert loops and all(second[n]["compression_ratio"] <= 2.4 for n in loops)
    assert all(second[n]["temperature"] >= 0.2 for n in loops)
    assert second == run("seed: 1", batch_size=1) != run("seed: 2")


def test_a_long_recording_loses_no_word_with_or_without_timestamps(tmp_path):
    shard = tmp_path / "long.tar"
    transcripts, _ = corpora.long_recordings(DATA / "librispeech" / "test-clean" / "121", shard)
    for timestamps in ("none", "words"):
        flags = ["--model", "tiny", "--vad", "none", "--timestamps", timestamps]
        earrow("transcribe", shard, "-o", tmp_path / timestamps, *flags)
        for row in corpora.rows_of_job(tmp_path / timestamps):
            said = transcripts[row["src_key"]]
            assert row["tend"] > 60 and len(row["text"].split()) > 0.96 * len(said.split())
    assert row["words"][-1]["tend"] > row["tend"] - 1.5
