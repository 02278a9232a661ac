"""Alignment, against the Montreal Forced Aligner's times, torchaudio's, and LibriSpeech's transcripts."""

import functools
import shutil

import numpy as np
import pytest
import soundfile
import torch
import transformers

import alignments
import corpora
import peer_align
import random_models
from conftest import DATA, SAMPLE, earrow, sql
from peer_wav2vec2 import Ctc

CORPUS = DATA / "librispeech/test-clean"
TEXTS = peer_align.transcripts(CORPUS)
CLIP = random_models.CHAPTER / "121-121726-0001.flac"


@functools.cache
def peer():
    return Ctc("facebook/wav2vec2-base-960h")


def test_word_times_are_near_those_of_the_montreal_forced_aligner():
    chosen = "key LIKE '%0'"
    rows = sql(
        f"SELECT key, text, align(audio, text) AS a FROM read_audio('{CORPUS}') WHERE {chosen}"
    )
    words = {row["key"].rsplit("/")[-1]: row["a"]["words"] for row in rows}
    errors = np.array(alignments.boundary_errors(words, DATA / "word_times.csv")).round()
    assert len(errors) > 60 and np.median(errors) <= 25 and np.mean(errors <= 100) >= 0.95
    assert all([word["word"] for word in row["a"]["words"]] == row["text"].split() for row in rows)
    assert np.mean([row["a"]["score"] >= 0.5 for row in rows]) >= 0.9


def test_a_changed_word_or_a_missing_sentence_scores_low(tmp_path):
    short = [clip for clip in TEXTS if soundfile.info(clip).duration < 3.5][::2][:20]
    manifest = alignments.write_wrong_transcripts({clip: TEXTS[clip] for clip in short}, tmp_path)
    rows = sql(
        f"SELECT align(audio, text, {{language: 'en'}})['score'] AS score FROM read_audio('{manifest}')"
    )
    assert len(rows) == 30 and np.mean([row["score"] < 0.5 for row in rows]) >= 0.95


def test_a_slice_has_the_recordings_times_and_any_text_has_a_result():
    texts = ["The next train to the city leaves from the 2nd platform.", "", "Поезд 2", "no " * 500]
    values = ", ".join([*(f"('{text}')" for text in texts), "(NULL)"])
    rows = sql(
        f"SELECT align(slice(audio, 0.1, 99), said, {{language: 'en'}}) AS a, align(slice(audio, 0.1, 99), said, {{language: 'en', tstart: 10}}) AS later"
        f" FROM read_audio('{SAMPLE}'), (VALUES {values}) AS t(said) WHERE key = 'station'"
    )
    right, *wrong, null = (row["a"] for row in rows)
    assert right["score"] > 0.5 and all(found["score"] < 0.5 for found in wrong) and null is None
    for found, text in zip([right, *wrong], texts, strict=True):
        assert [word["word"] for word in found["words"]] == text.split()
    shifts = [
        b["tend"] - a["tend"]
        for a, b in zip(right["words"], rows[0]["later"]["words"], strict=True)
    ]
    assert shifts == pytest.approx([9.9] * 11)


def test_other_languages_are_aligned_by_what_whisper_hears(tmp_path):
    german, other = sorted(DATA.glob("fleurs/*-de-*.ogg"))[:2]
    japanese = min(DATA.glob("multilingual/*_ja_*.mp3"))
    cases = [(german, german, "auto"), (german, other, "de"), (japanese, japanese, "auto")]
    texts = [path.with_suffix(".txt").read_text().strip() for _, path, _ in cases]
    values = ", ".join(
        f"('{clip}', '{text}', '{code}')"
        for (clip, _, code), text in zip(cases, texts, strict=True)
    )
    rows = sql(
        f"SELECT align(clip, text, {{language: code}}) AS a FROM (VALUES {values}) AS t(clip, text, code)"
    )
    right, wrong, unspaced = (row["a"] for row in rows)
    assert right["score"] > 0.5 > wrong["score"]
    assert (
        "".join(word["word"] for word in unspaced["words"]) == texts[2]
        and len(unspaced["words"]) > 3
    )
    times = [time for word in right["words"] for time in (word["tstart"], word["tend"])]
    assert times == sorted(times) and times[-1] - times[0] > soundfile.info(german).duration / 2


def test_mms_takes_each_languages_adapter_and_letters(tmp_path, env):
    random_models.mms(tmp_path)
    samples = soundfile.read(CLIP, dtype="float32")[0]
    for code, adapter in [("German", "deu"), ("ru", "rus")]:
        processor = transformers.Wav2Vec2Processor.from_pretrained(tmp_path, target_lang=adapter)
        model = transformers.Wav2Vec2ForCTC.from_pretrained(tmp_path)
        model.load_adapter(adapter)
        with torch.inference_mode():
            logits = model(**processor(samples, sampling_rate=16_000, return_tensors="pt")).logits
        text = " ".join(processor.decode(logits[0].argmax(-1)).split())
        options = f"{{model: '{tmp_path}', language: '{code}', precision: 'f32'}}"
        (row,) = sql(
            f"SELECT transcribe('{CLIP}', {options})['text'] AS text, align('{CLIP}', '{text}', {options}) AS a",
            env,
        )
        assert row["text"] == text and len(text) > 5 and row["a"]["score"] == 1
    refused = earrow(
        "sql",
        f"SELECT align('{CLIP}', 'a', {{model: '{tmp_path}', language: 'fr'}})",
        env=env,
        status=1,
    )
    assert b"no adapter for the language 'fr'" in refused.stderr


def test_parakeets_ctc_head_puts_its_own_words_where_it_heard_them(tmp_path, env):
    random_models.parakeet(tmp_path, "ctc")
    options = f"model: '{tmp_path}', language: 'en'"
    (row,) = sql(
        f"SELECT t.words AS heard, align('{CLIP}', t.text, {{{options}}})['words'] AS aligned"
        f" FROM (SELECT transcribe('{CLIP}', {{{options}, timestamps: 'words', fallback: false}}) AS t)",
        env,
    )
    pairs = [
        pair for pair in zip(row["heard"], row["aligned"], strict=True) if pair[0]["word"].isalpha()
    ]
    assert len(pairs) > 5 and np.median([abs(a["tstart"] - b["tstart"]) for a, b in pairs]) < 0.15


def run(source, job, *parameters):
    flags = [flag for parameter in ("model=tiny", *parameters) for flag in ("-p", parameter)]
    summary = earrow("run", "align", source, "-o", job, *flags).stdout.decode()
    return corpora.rows_of_job(job), summary


@pytest.fixture(scope="module")
def chapter(tmp_path_factory):
    """The first minute of a chapter, and the words that are said in it."""
    clips = [clip for clip in TEXTS if clip.stem.startswith("4446-2271-")][:12]
    alignments.join(clips, path := tmp_path_factory.mktemp("chapter") / "one.flac")
    words = {clip.stem: peer_align.align(peer(), clip, TEXTS[clip]) for clip in clips}
    return path, alignments.chapter_words(clips, words)


def test_a_chapter_is_cut_into_sentences_of_its_whole_book(chapter, tmp_path):
    (audio, said), book = chapter, DATA / "books/4446-2271.txt"
    rows, summary = run(audio, tmp_path / "job", f"text={book}")
    share, references, texts, cut = alignments.kept_of(rows, said)
    assert share >= 0.9 and corpora.wer(references, texts) <= 1 and cut == 0
    source = book.read_text("utf-8-sig")
    for row in filter(lambda row: row["keep"], rows):
        assert row["text"].split() == source[row["text_start"] : row["text_end"]].split()
        assert [word["word"] for word in row["words"]] == row["text"].split()
        assert 2 <= row["tend"] - row["tstart"] <= 30 and row["tstart"] <= row["words"][0]["tstart"]
    unread = len(source) - sum(row["text_end"] - row["text_start"] for row in rows if row["text"])
    assert "kept" in summary and str(unread) in summary


def test_nothing_is_kept_against_the_wrong_book(chapter, tmp_path):
    rows, _ = run(chapter[0], tmp_path / "job", f"text={DATA}/books/237-134493.txt")
    assert {row["reason"] for row in rows} == {"not_in_text"}
    assert sum(row["tend"] - row["tstart"] for row in rows) > 0.8 * chapter[1][-1][2]


def test_late_subtitles_beside_the_audio_are_its_text_and_a_changed_line_is_not_kept(tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("sonnet.mp3", "other.mp3"):
        shutil.copyfile(DATA / "subtitles/sonnet.mp3", tmp_path / "in" / name)
    cues = (DATA / "subtitles/sonnet.vtt").read_text().replace("00:00:", "00:05:")
    (tmp_path / "in/sonnet.en.vtt").write_text(cues.replace("tender heir", "only daughter"))
    rows, _ = run(tmp_path / "in", tmp_path / "job", "max_seconds=15")
    assert {row["reason"] for row in rows if row["src_key"] == "other"} == {"no_text"}
    (changed,) = [row for row in rows if "only daughter" in (row["text"] or "")]
    assert changed["reason"] == "departs_from_text" and "src_text" not in changed
    kept = [row["key"] for row in rows if row["keep"]]
    earrow("export", tmp_path / "job", "-o", tmp_path / "set", "--format", "hf")
    assert kept and kept == [
        row["key"] for row in sql(f"SELECT key FROM read_audio('{tmp_path}/set')")
    ]


def test_a_small_departure_or_an_unspoken_mark_is_not_kept(tmp_path):
    said = "I shall never get to twenty at that rate!"
    texts = [
        said,
        said.replace("never", "ever"),
        said.replace("at", "[sic] at", 1),
        said.replace("get", "um get"),
    ]
    (tmp_path / "in").mkdir()
    for number, text in enumerate(texts):
        shutil.copyfile(CORPUS / "260/123440/260-123440-0009.flac", tmp_path / f"in/{number}.flac")
        (tmp_path / f"in/{number}.txt").write_text(text)
    rows, _ = run(tmp_path / "in", tmp_path / "job", "language=en")
    assert [row["reason"] for row in rows] == [None, *["departs_from_text"] * 3]
