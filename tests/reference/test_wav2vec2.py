"""CTC transcription against transformers, and its input batches against NumPy."""

import json
import shutil

import jiwer
import numpy as np
import pytest
import safetensors.torch
import soundfile
import torch

import peer_wav2vec2
import random_models
from conftest import DATA, earrow, sql
from random_models import CHAPTER

BASE = "facebook/wav2vec2-base-960h"
CORPUS = DATA / "librispeech"


def transcripts(folder):
    lines = (line for path in folder.rglob("*.trans.txt") for line in path.read_text().splitlines())
    return dict(sorted(line.split(" ", 1) for line in lines))


def heard(model, where, precision="f32"):
    options = f"{{model: '{model}', precision: '{precision}', timestamps: 'words'}}"
    rows = sql(
        f"SELECT key, transcribe(audio, {options}) AS t FROM read_audio('{CHAPTER}') WHERE {where}"
    )
    return {row["key"]: row["t"] for row in rows}


def test_the_released_model_gives_the_text_and_word_times_of_transformers():
    reference, rows = peer_wav2vec2.Ctc(BASE), heard(BASE, "key < '121-121726-0005'")
    assert len(rows) == 5
    for key, row in rows.items():
        tokens = reference.logits(CHAPTER / f"{key}.flac").argmax(-1)
        words = reference.processor.decode(tokens, output_word_offsets=True).word_offsets
        assert row["text"] == " ".join(word["word"] for word in words)
        times = [(round(word["tstart"] * 50), round(word["tend"] * 50)) for word in row["words"]]
        assert times == [(word["start_offset"], word["end_offset"]) for word in words]
        assert " ".join(segment["text"] for segment in row["segments"]) == row["text"]


@pytest.mark.parametrize("saved", ["safetensors", "pickle with the old names"])
def test_the_layer_norm_variant_gives_the_text_of_transformers(tmp_path, saved, env):
    random_models.xlsr(tmp_path)
    clip = CHAPTER / "121-121726-0000.flac"
    expected = peer_wav2vec2.Ctc(tmp_path).transcribe(clip)
    if saved != "safetensors":
        weights = safetensors.torch.load_file(tmp_path / "model.safetensors")
        old = {
            "parametrizations.weight.original0": "weight_g",
            "parametrizations.weight.original1": "weight_v",
        }
        for new_name, old_name in old.items():
            weights = {name.replace(new_name, old_name): tensor for name, tensor in weights.items()}
        # A pickled tensor may be a view, with any strides and offset.
        weights["lm_head.weight"] = weights["lm_head.weight"].T.repeat(1, 2).contiguous().T[32:]
        torch.save(weights, tmp_path / "pytorch_model.bin")
        (tmp_path / "model.safetensors").unlink()
    query = (
        f"SELECT transcribe('{clip}', {{model: '{tmp_path}', precision: 'f32'}})['text'] AS text"
    )
    assert sql(query, env)[0]["text"] == expected and len(expected) > 100


def test_a_long_recording_is_windowed_and_loses_no_word(tmp_path):
    said = transcripts(CHAPTER)
    clips = [soundfile.read(CHAPTER / f"{key}.flac", dtype="int16")[0] for key in said]
    soundfile.write(tmp_path / "long.wav", np.concatenate(clips), 16_000)
    row = sql(
        f"SELECT transcribe('{tmp_path}/long.wav', {{model: '{BASE}', timestamps: 'words'}}) AS t"
    )[0]["t"]
    found = jiwer.process_words(" ".join(said.values()), row["text"])
    assert found.deletions <= 2 and found.wer < 0.15
    # The last clip's words are in its own stretch, so no window has shifted the time.
    start, end = (sum(map(len, some)) / 16_000 for some in (clips[:-1], clips))
    last = [word["word"] for word in row["words"] if start < word["tstart"] < end]
    assert end > 70 and len(last) == len(list(said.values())[-1].split())


def test_evaluate_gives_the_scores_of_jiwer(tmp_path):
    flags = ["-p", f"model={BASE}", "-p", "max_seconds=4", "-p", "normalizer=basic"]
    table = earrow("run", "evaluate", CHAPTER, "-o", tmp_path, *flags).stdout.decode()
    rows = sql(f"SELECT * FROM read_dataset('{tmp_path}')")
    said = transcripts(CHAPTER)
    short = [key for key in said if soundfile.info(CHAPTER / f"{key}.flac").duration <= 4]
    assert [row["key"] for row in rows] == short
    pairs = (
        [said[key].lower().replace("'", " ") for key in short],
        [row["hypothesis"] for row in rows],
    )
    shown = [float(cell) for cell in table.splitlines()[3].strip("|").split("|")]
    assert shown[2:] == [round(100 * jiwer.wer(*pairs), 2), round(100 * jiwer.cer(*pairs), 2)]
    assert 0 < shown[3] < 8


def test_batches_are_what_numpy_computes(tmp_path):
    job, out = tmp_path / "job", tmp_path / "bins"
    table = earrow("run", "wav2vec2", CORPUS, "-o", job, "-p", "longer=skip").stdout.decode()
    earrow("export", job, "-o", out, "--format", "tensors", "--batch-size", "16")

    paths = {
        str(path.relative_to(CORPUS).with_suffix("")): path
        for path in sorted(CORPUS.rglob("*.flac"))
    }
    texts = transcripts(CORPUS)
    said = {key: texts[path.stem] for key, path in paths.items()}
    clips = {key: soundfile.read(path)[0] for key, path in paths.items()}
    kept = [key for key in said if len(clips[key]) <= 100_000]
    assert table.splitlines()[3].replace("|", " ").split() == [
        str(len(kept)),
        str(len(said) - len(kept)),
    ]
    assert len(kept) % 16 > 0

    batches = json.loads((out / "batch_i_filename_map_bs16.json").read_text())
    assert batches == {f"batch_{n // 16}": kept[n : n + 16] for n in range(0, len(kept), 16)}
    assert (out / "ground_truth_texts.txt").read_text() == "".join(
        f"{key} {said[key]}\n" for key in kept
    )
    assert len(list(out.glob("*.bin"))) == len(batches)
    for name, keys in batches.items():
        expected = np.zeros((len(keys), 100_000))
        for row, clip in zip(expected, map(clips.get, keys), strict=True):
            row[: len(clip)] = (clip - clip.mean()) / np.sqrt(clip.var() + 1e-5)
        np.testing.assert_allclose(
            np.fromfile(out / f"{name}.bin", "<f4"), expected.ravel(), atol=1e-5, rtol=0
        )


def test_clips_that_are_empty_or_too_short_get_status_rows(tmp_path):
    (tmp_path / "in").mkdir()
    shutil.copy(CHAPTER / "121-121726-0005.flac", tmp_path / "in/fine.flac")
    for name, count in [("none", 0), ("blip", 399), ("least", 400)]:
        soundfile.write(tmp_path / f"in/{name}.wav", np.zeros(count), 16_000)
    flags = ["--model", BASE, "--vad", "none", "--no-speech-check"]
    earrow("transcribe", tmp_path / "in", "-o", tmp_path / "out", *flags, status=3)
    rows = {row["key"]: row for row in sql(f"SELECT * FROM read_status('{tmp_path}/out')")}
    assert [rows[key]["status"] for key in ("fine", "least", "none", "blip")] == [
        "ok",
        "ok",
        "empty",
        "failed",
    ]
    assert rows["blip"]["error"].endswith(
        "the clip is too short: it has 24.9375 ms, and the model needs 25"
    )
    said = earrow(
        "transcribe", tmp_path / "in", "-o", tmp_path / "no", *flags, "--beam-size", "2", status=1
    )
    assert b"is a CTC model" in said.stderr and b"leave out beam_size" in said.stderr
    for option in (["--window", "fit"], ["--no-fallback"], ["--seed", "1"]):
        job = ["transcribe", tmp_path / "in", "-o", tmp_path / "no", *flags, *option]
        assert b"is a CTC model" in earrow(*job, status=1).stderr
