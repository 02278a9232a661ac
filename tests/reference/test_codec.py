"""EnCodec's tokens against transformers, with random weights."""

import csv

import numpy as np
import pytest
import torch

import random_models
from conftest import earrow, sql, sweep
from random_models import CHAPTER

CLIP = CHAPTER / "121-121726-0000.flac"
SETTINGS = [
    (32000, 32000),
    (32000, 28800),
    (32000, 25600),
    (64000, 64000),
    (64000, 60800),
    (64000, 57600),
]


class Reference:
    def __init__(self, folder):
        # In f32, PyTorch's own rounding can change 1% of the frames, by CPU and thread count.
        self.folder, self.model = folder, random_models.encodec(folder).double()

    def whole(self, samples, codebooks=3):
        sound = torch.tensor(samples, dtype=torch.float64)[None, None]
        with torch.no_grad():
            codes = self.model.encode(sound, bandwidth=6.0).audio_codes
        return codes[0, 0, :codebooks].numpy()

    def chunked(self, samples, chunk, stride, keep="first"):
        tokens = np.full((3, -(-len(samples) // 320)), -1)
        starts = range(0, max(len(samples) - chunk + stride, 1), stride)
        for start in reversed(starts) if keep == "first" else starts:
            window = self.whole(samples[start : start + chunk])
            tokens[:, start // 320 :][:, : window.shape[1]] = window
        return tokens


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return Reference(tmp_path_factory.mktemp("encodec"))


@pytest.fixture
def tokens(reference, env):
    def run(options, audio=f"audio('{CLIP}')"):
        call = f"codec_tokens({audio}, {{model: '{reference.folder}', {options}}})"
        row = sql(f"SELECT samples({audio}, 24000) AS samples, {call} AS tokens", env)[0]
        return np.float32(row["samples"]), np.array(row["tokens"])

    return run


def assert_nearly_all_equal(found, expected):
    assert found.shape == expected.shape
    share = float((found == expected).all(0).mean())
    assert share >= 0.995


@pytest.mark.parametrize("stream", [True, False])
def test_a_whole_clip_streamed_or_not(reference, tokens, stream):
    samples, found = tokens(f"stream: {stream}, codebooks: 8")
    assert_nearly_all_equal(found, reference.whole(samples, 8))
    assert found.shape[1] > 600 and min(len(set(codebook)) for codebook in found) > 30


# The ends of a clip are reflected: too short for that, and just past a piece of the stream.
@pytest.mark.parametrize("count", [1, 3, 213, 214, 1300, 32_000, 32_001, 32_215])
def test_every_kind_of_length(reference, tokens, count):
    samples, found = tokens("stream: true", f"slice('{CLIP}', 1, {1 + (count + 0.5) / 16_000})")
    assert found.shape == (3, -(-len(samples) // 320))
    np.testing.assert_array_equal(found[:, -7:], reference.whole(samples)[:, -7:])


@pytest.mark.parametrize(
    ("chunk", "stride", "keep"),
    [(32000, 25600, "first"), (64000, 57600, "last"), (640000, 320, "first")],
)
def test_chunks(reference, tokens, chunk, stride, keep):
    samples, found = tokens(f"chunk: {chunk}, stride: {stride}, keep: '{keep}'")
    assert_nearly_all_equal(found, reference.chunked(samples, chunk, stride, keep))


def test_the_table_of_accuracy_pools_every_clips_frames(reference, env, tmp_path):
    clips = [CHAPTER / f"121-121726-000{n}.flac" for n in (4, 5)]
    model = ["-p", f"model={reference.folder}"]
    shown = earrow(
        "run", "token_accuracy", *clips, "-o", tmp_path / "table", *model, env=env
    ).stdout
    saved = earrow(
        "sql", "--format", "csv", f"SELECT * FROM read_dataset('{tmp_path}/table')"
    ).stdout
    table = list(csv.DictReader(saved.decode().splitlines()))
    assert [row["codebook"] for row in table] == [
        "full",
        "code_1",
        "code_2",
        "code_3",
    ] and b"code_3" in shown

    sounds = [np.float32(sql(f"SELECT samples('{clip}', 24000) AS s")[0]["s"]) for clip in clips]
    whole = np.hstack([reference.whole(sound) for sound in sounds])
    for chunk, stride in sweep(SETTINGS, 2):
        same = 100 * (
            np.hstack([reference.chunked(sound, chunk, stride) for sound in sounds]) == whole
        )
        found = [float(row[f"chunk_{chunk}.stride_{stride}"]) for row in table]
        assert found == pytest.approx([same.mean(), *same.mean(1)], abs=0.25) and found[0] < 100

    earrow("run", "codec_tokens", *clips, "-o", tmp_path / "tokens", *model, env=env)
    rows = sql(f"SELECT tokens FROM read_dataset('{tmp_path}/tokens') ORDER BY key")
    assert_nearly_all_equal(np.hstack([row["tokens"] for row in rows]), whole)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            "chunk: 32000, stride: 32320",
            "a stride of 32320 would leave gaps between chunks of 32000",
        ),
        ("chunk: 1000", "must be multiples of 320 samples, not 1000 and 1000"),
        ("chunk: 32000, stride: 0", "stride must be a whole number from 320"),
        ("stride: 320", "stride needs a chunk"),
        ("codebooks: 33", "codebooks must be a whole number from 1 to 32"),
        ("keep: 'middle'", "keep must be first or last"),
    ],
)
def test_impossible_settings_are_named(reference, env, options, message):
    query = f"SELECT codec_tokens('{CLIP}', {{model: '{reference.folder}', {options}}})"
    assert message in earrow("sql", query, status=1, env=env).stderr.decode()


def test_an_empty_clip_is_named(reference, env):
    query = f"SELECT codec_tokens(slice('{CLIP}', 1, 1), {{model: '{reference.folder}'}})"
    assert "0000.flac: the clip is empty" in earrow("sql", query, env=env).stderr.decode()
