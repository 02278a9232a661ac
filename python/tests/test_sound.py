"""A result's sound as NumPy arrays and as a dataset, and the runtime that the wheel depends on."""

import io
import os
import subprocess
import sys
from pathlib import Path

import datasets
import numpy
import pytest
import soundfile

import earrow
from conftest import SAMPLE, sample

CLIPS = """
    SELECT key, slice(audio, 1, 2) AS "the ""clip\"\"", arrow_cast(text, 'Utf8View') AS text,
        [{key: key}] AS nested, CASE WHEN key != 'station' THEN audio END AS audio
    FROM read_audio($input) ORDER BY key
"""

UNDECODED = datasets.Audio(decode=False)


def source(key):
    return soundfile.read(io.BytesIO(sample(f"{key}.flac")), dtype="float32")[0]


def test_a_row_gives_its_samples(session):
    result = session.sql(CLIPS, input=SAMPLE)
    numpy.testing.assert_array_equal(result.samples(1), source("lighthouse"))
    numpy.testing.assert_array_equal(
        result.samples(-1, column='the "clip"'), source("station")[16000:32000]
    )
    resampled = result.samples(0, 8000, 'the "clip"')
    assert (resampled.shape, resampled.dtype) == ((8000,), numpy.float32)
    with pytest.raises(IndexError):
        result.samples(3)
    for wrong in [{"row": 2}, {"column": "text"}]:
        with pytest.raises(earrow.InvalidError):
            result.samples(**wrong)


def test_a_result_becomes_a_dataset_with_its_clips(session):
    result = session.sql(CLIPS, input=SAMPLE)
    dataset = result.to_dataset()
    assert dataset.column_names == result.schema.names
    assert dataset.features["audio"] == dataset.features['the "clip"'] == datasets.Audio()
    rows = list(dataset.cast_column("audio", UNDECODED).cast_column('the "clip"', UNDECODED))
    for row, key in zip(rows, ["kitchen", "lighthouse", "station"], strict=True):
        assert (row["text"], row["nested"]) == (
            sample(f"{key}.txt").decode().strip(),
            [{"key": key}],
        )
        clip = soundfile.read(io.BytesIO(row['the "clip"']["bytes"]), dtype="float32")[0]
        numpy.testing.assert_array_equal(clip, source(key)[16000:32000])
    assert rows[0]["audio"]["bytes"] == sample("kitchen.flac") and rows[2]["audio"] is None

    resampled = result.head(1).to_dataset(sample_rate=8000)
    assert resampled.features["audio"].sampling_rate == 8000
    [row] = resampled.select_columns("audio").cast_column("audio", UNDECODED)
    assert soundfile.info(io.BytesIO(row["audio"]["bytes"])).samplerate == 8000
    assert len(result.head(0).to_dataset()) == 0


def test_the_runtime_is_the_installed_packages(tmp_path):
    command = [
        Path(sys.executable).with_name("earrow"),
        "setup",
        "--model",
        "ge2e",
        "--device",
        "cpu",
    ]
    said = subprocess.check_output(
        command, env=os.environ | {"EARROW_HOME": str(tmp_path)}, text=True
    )
    runtime = next(line for line in said.splitlines() if line.startswith("ONNX Runtime"))
    assert sys.prefix in runtime and not (tmp_path / "runtime").exists()
