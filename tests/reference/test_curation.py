"""Measures against ffmpeg and arithmetic, and the ready queries against faults that were planted."""

import io
import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pyarrow.ipc
import pyarrow.parquet
import pytest
import soundfile
import soxr
import xxhash

import copies
from conftest import DATA, earrow, ffmpeg, sql

CHAPTER = DATA / "librispeech/test-clean/121/121726"
CLIPS = sorted(CHAPTER.glob("*.flac"))
TEXTS = dict(line.split(" ", 1) for line in next(CHAPTER.glob("*.txt")).read_text().splitlines())
SPEECH = soundfile.read(CLIPS[0], dtype="float32")[0]


def loudness_by_ffmpeg(file):
    filters = "ebur128=metadata=1,ametadata=print:key=lavfi.r128.I:file=-"
    report = ffmpeg("-i", file, "-af", filters, "-f", "null", "-").decode()
    return float([-70, *re.findall(r"r128.I=(\S+)", report)][-1])


def stats(folder):
    rows = sql(f"SELECT key, audio_stats(audio) AS s FROM read_audio('{folder}')")
    return {row["key"]: row["s"] for row in rows}


def recipe(name, corpus, *parameters):
    flags = [word for parameter in parameters for word in ("-p", parameter)]
    output = earrow("run", name, corpus, "--format", "arrow", *flags).stdout
    return pyarrow.ipc.open_stream(output).read_all().to_pylist()


def test_loudness_is_ffmpegs():
    found = {}
    for folder in DATA / "formats", DATA / "multilingual", CHAPTER:
        query = f"SELECT audio['uri'] AS uri, audio_stats(audio)['loudness'] AS lufs FROM read_audio('{folder}')"
        found |= {row["uri"].removeprefix("file://"): row["lufs"] for row in sql(query)}
    # For a clip that is too short to measure, ffmpeg gives the gate for silence.
    found = {file: lufs or -70 for file, lufs in found.items()}
    assert len(found) > 50
    assert found == pytest.approx({file: loudness_by_ffmpeg(file) for file in found}, abs=0.2)


def test_peak_clipping_and_offset_are_those_of_the_worst_channel(tmp_path):
    clipped = np.clip(8 * SPEECH, -1, 1)
    for name, samples in {
        "clean": SPEECH,
        "clipped": np.stack([SPEECH, clipped], axis=1),
        "turned_down": clipped / 2,
        "offset": np.stack([SPEECH - 0.05, SPEECH], axis=1),
        "silent": np.zeros(16_000),
        "empty": np.zeros(0),
    }.items():
        soundfile.write(tmp_path / f"{name}.wav", samples, 16_000, "FLOAT")
    found, share = stats(tmp_path), np.mean(abs(clipped) >= 0.999)

    assert found["clean"]["peak"] == pytest.approx(20 * np.log10(abs(SPEECH).max()), abs=1e-4)
    assert (found["clean"]["clipping"], found["clipped"]["peak"]) == (0, 0)
    assert found["clipped"]["clipping"] == pytest.approx(share) and share > 0.02
    assert share / 2 < found["turned_down"]["clipping"] <= share
    assert found["offset"]["dc_offset"] == pytest.approx(SPEECH.mean() - 0.05, abs=1e-6)
    nothing = dict.fromkeys(found["clean"])
    assert (found["empty"], found["silent"]) == (nothing, nothing | {"clipping": 0, "dc_offset": 0})


def test_snr_is_that_of_the_noise_that_was_added(tmp_path):
    noise = np.random.default_rng(0).normal(size=len(SPEECH)) * SPEECH.std()
    for snr in 0, 10, 20, 30:
        noisy = np.pad(SPEECH + noise / 10 ** (snr / 20), 8000 * (snr == 30))
        soundfile.write(tmp_path / f"{snr}.wav", noisy, 16_000, "FLOAT")
    found = {int(key): one["snr"] for key, one in stats(tmp_path).items()}
    assert found == pytest.approx({snr: snr for snr in (0, 10, 20, 30)}, abs=1.5)


def test_bandwidth_shows_audio_that_was_upsampled(tmp_path):
    wide = DATA / "formats/mp3_speech_lj001-0001.mp3"
    ffmpeg("-i", wide, "-ar", "8000", "-c:a", "pcm_mulaw", tmp_path / "8000.wav")
    ffmpeg("-i", tmp_path / "8000.wav", "-ar", "48000", tmp_path / "telephone.flac")
    ffmpeg("-i", tmp_path / "8000.wav", "-ar", "16000", tmp_path / "lossy.mp3")
    soundfile.write(tmp_path / "wideband.wav", soxr.resample(SPEECH, 16_000, 44_100), 44_100)
    found = {key: one["bandwidth"] for key, one in stats(tmp_path).items()}
    expected = {"8000": 4000, "telephone": 4000, "lossy": 4000, "wideband": 8000}
    assert found == pytest.approx(expected, rel=0.15)


def test_an_export_has_the_loudness_that_is_asked_for(tmp_path):
    (tmp_path / "in").mkdir()
    soundfile.write(tmp_path / "in/quiet.wav", SPEECH / 20, 16_000)
    shutil.copyfile(CLIPS[1], tmp_path / "in/whole.flac")
    shutil.copyfile(DATA / "formats/flac_s24_stereo.flac", tmp_path / "in/stereo.flac")
    source = f"SELECT key, audio FROM read_audio('{tmp_path}/in')"
    earrow("export", source, "-o", tmp_path / "hub", "--format", "hf", "--loudness", "-27")
    rows = pyarrow.parquet.read_table(tmp_path / "hub/data").to_pylist()
    assert len(rows) == 3
    for row in rows:
        (tmp_path / "clip.flac").write_bytes(row["audio"]["bytes"])
        assert loudness_by_ffmpeg(tmp_path / "clip.flac") == pytest.approx(-27, abs=0.2)

    # Speech has peaks of far more than 3 dB above its loudness.
    [row] = sql(f"SELECT encode_audio('{CLIPS[0]}', {{loudness: -3}}) AS file")
    samples = soundfile.read(io.BytesIO(row["file"]["bytes"]))[0]
    assert samples == pytest.approx(SPEECH / abs(SPEECH).max(), abs=1e-4)


def test_the_inventory_counts_what_ffprobe_does(tmp_path):
    shutil.copytree(CHAPTER, tmp_path / "a", copy_function=shutil.copyfile)
    ffmpeg("-i", CLIPS[0], "-ar", "8000", "-ac", "2", tmp_path / "a/phone.wav")
    (tmp_path / "a/broken.mp3").write_text("<html>")
    probe = ["ffprobe", "-v", "error", "-show_entries", "format=duration", "-of", "json"]
    hours = [
        float(json.loads(subprocess.check_output([*probe, clip]))["format"]["duration"]) / 3600
        for clip in CLIPS
    ]
    assert [tuple(row.values())[1:] for row in recipe("inventory", tmp_path / "a")] == [
        ("flac", 16_000, 1, len(CLIPS), pytest.approx(sum(hours))),
        ("pcm_s16le", 8000, 2, 1, pytest.approx(hours[0], rel=1e-4)),
        ("unreadable", None, None, 1, None),
    ]


def test_duplicates_are_the_copies_and_say_which_are_exact(tmp_path):
    shutil.copytree(CHAPTER, tmp_path / "in", copy_function=shutil.copyfile)
    for name, flags in {
        "copy_a.wav": [],
        "copy_b.m4a": ["-c:a", "alac"],
        "copy_c.aiff": ["-c:a", "pcm_s24be", "-metadata", "title=Other"],
        "lossy.mp3": [],
        "shorter.flac": ["-t", "2"],
        "slower.wav": ["-af", "asetrate=8000"],
    }.items():
        ffmpeg("-i", CLIPS[0], *flags, tmp_path / "in" / name)
    for name in "ab":
        (tmp_path / f"in/broken_{name}.wav").write_bytes(b"")

    earrow("run", "duplicates", tmp_path / "in", "-o", tmp_path / "out", status=3)
    stored = sql(f"SELECT * FROM read_dataset('{tmp_path}/out')")
    assert stored == recipe("duplicates", tmp_path / "in")
    digest = xxhash.xxh3_128_hexdigest((16_000).to_bytes(4, "little") + SPEECH.tobytes())
    exact = recipe("duplicates", tmp_path / "in", "exact=true")
    found = [(row["key"], row["original_key"], row["audio_hash"]) for row in exact]
    assert found == [(f"copy_{name}", CLIPS[0].stem, digest) for name in "abc"]
    # Two seconds are under a third of the clip.
    others = [(row["key"], row["original_key"]) for row in stored if not row["exact"]]
    assert stored[:3] == exact and others == [("lossy", CLIPS[0].stem)]


def test_altered_copies_of_a_test_set_are_found_and_strangers_are_not(tmp_path):
    clips = sorted((DATA / "librispeech/test-clean").rglob("*.flac"))[::12]
    copies.write_copies(clips, tmp_path)
    rows = recipe("duplicates", f"{DATA}/librispeech::{DATA}/nonspeech::{tmp_path}")
    assert all(Path(row["key"]).name == Path(row["original_key"]).name for row in rows)
    assert len(rows) >= 0.95 * len(copies.KINDS) * len(clips)


def test_suspects_are_the_planted_ones_among_real_transcripts(tmp_path):
    planted = {
        "loop": (TEXTS[CLIPS[0].stem] + " Thank you." * 6, -0.2),
        "low confidence": (TEXTS[CLIPS[0].stem], -1.4),
        "too fast": (" ".join(TEXTS.values()), -0.2),
        "too slow": ("Oh.", -0.2),
        "fine": ("No, no, no! " + TEXTS[CLIPS[0].stem], -0.9),
    }
    with (tmp_path / "planted.jsonl").open("w") as manifest:
        for key, (text, logprob) in planted.items():
            shutil.copyfile(CLIPS[0], tmp_path / f"{key}.flac")
            row = {"audio_filepath": f"{key}.flac", "text": text, "avg_logprob": logprob}
            print(json.dumps(row), file=manifest)
    real = f"{DATA}/librispeech::{DATA}/multilingual"
    found = recipe("suspects", f"{tmp_path}/planted.jsonl::{real}")
    assert sorted((row["key"], row["reason"]) for row in found) == [
        (key, key) for key in planted if key != "fine"
    ]


def test_disagreements_are_the_swapped_transcripts(tmp_path):
    clips = sorted((DATA / "layouts/ljspeech").rglob("*.wav"))[:5]
    table = (DATA / "layouts/ljspeech/metadata.csv").read_text().splitlines()
    said = {line.split("|")[0]: line.split("|")[-1] for line in table}
    texts = [said[clip.stem] for clip in clips]
    texts[0], texts[2] = texts[2], texts[0]
    for clip, text in zip(clips, texts, strict=True):
        shutil.copyfile(clip, tmp_path / clip.name)
        (tmp_path / f"{clip.stem}.txt").write_text(text)
    found = recipe("disagreements", tmp_path, "model=tiny")
    assert [row["key"] for row in found] == [clips[0].stem, clips[2].stem]


def test_single_speaker_clips_leave_out_overlaps(tmp_path):
    (tmp_path / "in").mkdir()
    talk = np.concatenate([soundfile.read(clip)[0] for clip in CLIPS])[: 50 * 16_000]
    for name in "talk", "unlisted":
        soundfile.write(tmp_path / f"in/{name}.flac", talk, 16_000)
    turns = [("a", 0, 4), ("a", 3, 6), ("a", 6.2, 9), ("b", 7, 7.5), ("b", 8.5, 12)]
    turns += [("c", 12, 12.5), ("b", 14, 16), ("a", 20, 50)]
    lines = [f"SPEAKER talk 1 {a} {b - a:.1f} <NA> <NA> {who} <NA> <NA>\n" for who, a, b in turns]
    (tmp_path / "turns.rttm").write_text("".join(lines))
    flags = ["-p", f"rttm={tmp_path}/turns.rttm", "-p", "model=tiny", "-p", "min_seconds=1.5"]
    said = earrow("run", "single_speaker", tmp_path / "in", "-o", tmp_path / "out", *flags).stderr
    assert b"one part" not in said

    rows = sql(f"SELECT * FROM read_dataset('{tmp_path}/out') ORDER BY key")
    spans = [(row["speaker"], row["tstart"], row["tend"]) for row in rows]
    assert spans[:3] == [("a", 0, 7), ("b", 9, 12), ("b", 14, 16)]
    assert all(who == "a" and 20 <= a < b <= min(50, a + 20) for who, a, b in spans[3:])
    assert sum(b - a for _, a, b in spans[3:]) > 24 and all(row["text"] for row in rows[3:])
