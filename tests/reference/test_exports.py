"""Exports, loaded by the libraries that they are for."""

import io
import json
import os
import pickle
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import Any

import duckdb
import lhotse
import numpy as np
import pyarrow.parquet
import pytest
import soundfile
import soxr
import webdataset
import xxhash
import yaml

from conftest import DATA, SAMPLE, earrow, ffmpeg, sql

LJSPEECH = DATA / "layouts/ljspeech"


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Chunks of loose WAV files at 22,050 Hz, and of a tar of FLAC at 16,000."""
    folder = tmp_path_factory.mktemp("job")
    earrow(
        "transcribe",
        LJSPEECH,
        SAMPLE,
        "-o",
        folder,
        "--model",
        "tiny",
        "--language",
        "en",
        "--max-seconds",
        "8",
    )
    return folder


@pytest.fixture(scope="module")
def clips(job):
    """Each row's text, and its stretch of the source as soundfile reads it, with the rate."""
    found = {}
    with tarfile.open(SAMPLE) as tar:
        for row in sql(f"SELECT * FROM read_dataset('{job}')"):
            key = row["src_key"]
            samples, rate = soundfile.read(
                LJSPEECH / f"wavs/{key}.wav"
                if key.startswith("LJ")
                else tar.extractfile(f"{key}.flac")
            )
            found[row["key"]] = (
                row["text"],
                samples[int(row["tstart"] * rate) : int(row["tend"] * rate)],
                rate,
            )
    return found


def assert_same(found, clips):
    assert found.keys() == clips.keys()
    for key, (text, samples, rate) in found.items():
        assert (text, rate) == (clips[key][0], clips[key][2])
        np.testing.assert_array_equal(samples, clips[key][1])


@pytest.fixture(scope="module")
def hubs(job: Path, tmp_path_factory: pytest.TempPathFactory) -> dict[str, Path]:
    """Exports of the job for `datasets`: with the source's samples, resampled, and as a folder."""
    folder = tmp_path_factory.mktemp("hubs")
    query = f"""SELECT *, [[i], [imax]] AS lists, [{{a: tstart, b: [text]}}] AS structs, {{c: truncated}} AS "a: #b"
        FROM read_dataset('{job}')"""
    exports = {
        "source": [query, "--split", "train=2,test=1", "--max-shard-size", "600K"],
        "resampled": [job, "--sample-rate", "24000", "--columns", "key,audio"],
        "folder": [
            f"""SELECT *, 'x.wav' AS file_name, CASE WHEN src_key = 'station' THEN 1 END AS rare
                FROM ({query})""",
            *["--format", "audiofolder", "--split", "train=2,dev_clean=1"],
        ],
    }
    for name, arguments in exports.items():
        earrow("export", *arguments, "-o", folder / name)
    return {name: folder / name for name in exports}


@pytest.fixture(scope="module", params=["3", "5"])
def loaded(request: pytest.FixtureRequest, hubs: dict[str, Path]) -> dict[str, Any]:
    """The splits of each export in a major version of `datasets`, which is slow to import."""
    python = os.environ["EARROW_DATASETS3_PYTHON"] if request.param == "3" else sys.executable
    script, output = (
        Path(__file__).with_name("load_with_datasets.py"),
        hubs["source"].with_name("pickle"),
    )
    subprocess.run(
        [python, script, output, *hubs.values()],
        check=True,
        env=os.environ | {"HF_HUB_OFFLINE": "1"},
    )
    version, whole, streamed = pickle.loads(output.read_bytes())
    assert version.startswith(f"{request.param}.") and whole == streamed
    return dict(zip(hubs, whole, strict=True))


def test_datasets_loads_the_source_samples(loaded, clips):
    splits = loaded["source"]
    assert set(splits) == {"train", "test"}
    rows = splits["train"] + splits["test"]
    assert_same({row["key"]: (row["text"], *row["audio"]) for row in rows}, clips)
    assert all(
        row["structs"] == [{"a": row["tstart"], "b": [row["text"]]}]
        and row["lists"][0] == [row["i"]]
        for row in rows
    )


def test_datasets_loads_an_audio_folder_whatever_its_columns(loaded, hubs, clips):
    assert loaded["folder"].keys() == {"train", "dev_clean"}
    rows = [row for split in loaded["folder"].values() for row in split]
    assert_same({row["key"]: (row["text"], *row["audio"]) for row in rows}, clips)
    assert "rare" not in rows[0] and all(
        row["lists"] == [[row["i"]], [row["imax"]]] for row in rows
    )
    query = f"SELECT text, samples(audio) AS sound FROM read_audio('{hubs['folder']}')"
    assert sorted((row["text"], row["sound"]) for row in sql(query)) == sorted(
        (text, list(samples)) for text, samples, _ in clips.values()
    )


def test_resampled_clips_match_soxr(loaded, clips):
    for row in loaded["resampled"]["train"]:
        (found, rate), (_, source, source_rate) = row["audio"], clips[row["key"]]
        expected = soxr.resample(source, source_rate, 24000)
        assert rate == 24000 and abs(len(found) - len(expected)) <= 1
        assert np.corrcoef(found[: len(expected) - 1], expected[:-1])[0, 1] > 0.999


def test_the_parquet_is_laid_out_for_the_hub(tmp_path):
    earrow(
        "export",
        f"SELECT * FROM read_audio('{DATA}/layouts/hf_parquet_fsdd')",
        "-o",
        tmp_path,
        "--format",
        "hf",
    )
    file = pyarrow.parquet.ParquetFile(tmp_path / "data/test-00000-of-00001.parquet")
    assert str(file.schema_arrow.field("audio").type) == "struct<bytes: binary, path: string>"
    assert [file.metadata.row_group(n).num_rows for n in range(file.num_row_groups)] == [100] * 3
    cells = file.metadata.row_group(0).column(2)
    assert (cells.path_in_schema, cells.compression, cells.is_stats_set) == (
        "audio.bytes",
        "UNCOMPRESSED",
        False,
    )
    assert cells.has_offset_index and not cells.has_dictionary_page
    original = pyarrow.parquet.read_table(DATA / "layouts/hf_parquet_fsdd/data")[
        "audio"
    ].to_pylist()
    assert file.read()["audio"].to_pylist() == original
    assert duckdb.sql(f"SELECT count(audio.bytes) FROM '{tmp_path}/data/*.parquet'").fetchall() == [
        (300,)
    ]


def test_webdataset_loads_the_shards(job, clips, tmp_path):
    earrow(
        "export",
        job,
        "-o",
        tmp_path,
        "--format",
        "webdataset",
        "--gzip",
        "--max-shard-size",
        "1M",
        "--audio-format",
        "flac",
    )
    samples = webdataset.WebDataset(
        sorted(map(str, tmp_path.glob("*.tar.gz"))), shardshuffle=False
    ).decode()
    assert_same(
        {s["json"]["key"]: (s["txt"], *soundfile.read(io.BytesIO(s["flac"]))) for s in samples},
        clips,
    )


def test_lhotse_validates_the_cuts_and_loads_their_audio(job, clips, tmp_path):
    earrow("export", job, "-o", tmp_path, "--format", "lhotse")
    cuts = lhotse.load_manifest(tmp_path / "cuts_train.jsonl.gz")
    lhotse.validate(cuts, read_data=True)
    assert_same(
        {
            cut.id: (cut.supervisions[0].text, cut.load_audio()[0], cut.sampling_rate)
            for cut in cuts
        },
        clips,
    )
    assert all(
        cut.recording.sources[0].source.startswith(str(LJSPEECH)) == cut.id.startswith("LJ")
        for cut in cuts
    )


@pytest.mark.parametrize(
    ("audio", "flags", "channels"),
    [("channel(audio, 1)", [], [1]), ("audio", ["--keep-channels"], [0, 1])],
)
def test_lhotse_takes_channels(audio, flags, channels, tmp_path):
    source = DATA / "formats/flac_s24_stereo.flac"
    query = f"SELECT key, slice({audio}, 0.5, 1.5) AS audio FROM read_audio('{source}')"
    earrow("export", query, "-o", tmp_path, "--format", "lhotse", "--bits", "24", *flags)
    (cut,) = cuts = lhotse.load_manifest(tmp_path / "cuts_train.jsonl.gz")
    lhotse.validate(cuts, read_data=True)
    samples, rate = soundfile.read(source)
    assert cut.recording.sources[0].source == str(source)
    np.testing.assert_array_equal(cut.load_audio(), samples[rate // 2 : rate * 3 // 2, channels].T)


def test_a_nemo_manifest_points_at_the_right_frames(job, clips, tmp_path):
    earrow("export", job, "-o", tmp_path, "--format", "nemo")
    found = {}
    for line in map(json.loads, (tmp_path / "train.jsonl").read_text().splitlines()):
        samples, rate = soundfile.read(tmp_path / line["audio_filepath"])
        start = round(line.get("offset", 0) * rate)
        found[line["key"]] = (
            line["text"],
            samples[start : start + round(line["duration"] * rate)],
            rate,
        )
    assert_same(found, clips)


@pytest.mark.parametrize("rate", [8000, 22051, 96000, 192000])
@pytest.mark.parametrize("seconds", [0.001, 0.5121, 1])
def test_flac_of_any_rate_and_length_is_valid(rate, seconds, tmp_path):
    audio = f"slice('{LJSPEECH}/wavs/LJ001-0001.wav', 1, {1 + seconds})"
    (row,) = sql(
        f"SELECT encode_audio({audio}, {{sample_rate: {rate}}}) AS file, samples({audio}, {rate}) AS samples"
    )
    (tmp_path / "x.flac").write_bytes(row["file"]["bytes"])
    samples, found_rate = soundfile.read(tmp_path / "x.flac")
    assert found_rate == rate
    np.testing.assert_allclose(samples, row["samples"], atol=0.51 / 32768)
    np.testing.assert_array_equal(
        np.frombuffer(ffmpeg("-i", tmp_path / "x.flac", "-f", "f64le", "-")), samples
    )


def test_resampling_a_loud_clip_adds_no_clipping(tmp_path):
    soundfile.write(tmp_path / "square.wav", np.sign(np.sin(np.arange(16000) / 20)) * 0.999, 16000)
    (row,) = sql(
        f"SELECT encode_audio('{tmp_path}/square.wav', {{sample_rate: 24000}}) AS file, samples('{tmp_path}/square.wav', 24000) AS x"
    )
    found, exact = soundfile.read(io.BytesIO(row["file"]["bytes"]))[0], np.array(row["x"])
    assert np.abs(exact).max() > 1.05
    np.testing.assert_allclose(found, exact / np.abs(exact).max(), atol=2 / 32768)


def test_split_of_is_the_documented_hash():
    rows = sql(
        "SELECT value::TEXT AS v, split_of(value, {a: 1, b: 3}, {seed: 7}) AS split FROM range(200)"
    )
    assert all(
        row["split"]
        == ("a" if xxhash.xxh3_64_intdigest(row["v"].encode(), seed=7) / 2**64 < 0.25 else "b")
        for row in rows
    )


def merged(segments):
    """The number of chunks that WhisperSpeech's rule makes."""
    starts = [start for start, _ in segments[:1]]
    for start, end in segments[1:]:
        if end - starts[-1] > 28:
            starts.append(start)
    return len(starts)


def test_derived_shards_zip_by_position_with_their_audio_shard(tmp_path):
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    with tarfile.open(SAMPLE) as sample, tarfile.open(corpus / "x-flac-000.tar", "w") as tar:
        speech = {
            key: soundfile.read(sample.extractfile(f"{key}.flac"))[0]
            for key in ("lighthouse", "station")
        }
        recordings = {
            "z": speech["station"],
            "silent": np.zeros(32000),
            "m": np.concatenate([speech["lighthouse"], np.zeros(48000), speech["station"]]),
            "a": speech["station"],
        }
        for key, samples in recordings.items():
            soundfile.write(tmp_path / f"{key}.flac", samples, 16000)
            tar.add(tmp_path / f"{key}.flac", f"{key}.flac")

    derive = ["-o", corpus, "--format", "webdataset", "--derived"]
    vad = [
        "run",
        "vad",
        corpus,
        "-o",
        tmp_path / "vad",
        "-p",
        "min_silence=2",
        "-p",
        "max_seconds=60",
    ]
    earrow(*vad, "--limit", "2")
    assert b"has not done m" in earrow("export", tmp_path / "vad", *derive, "vad", status=1).stderr
    earrow(*vad)
    earrow("export", tmp_path / "vad", *derive, "vad")
    earrow("transcribe", corpus, "-o", tmp_path / "text", "--model", "tiny", "--vad", "shards")
    earrow("export", tmp_path / "text", *derive, "tiny-txt")

    def shard(kind):
        return list(
            webdataset.WebDataset(
                str(next(corpus.glob(f"x-{kind}-000.tar*"))), shardshuffle=False
            ).decode()
        )

    audio, segments, texts = shard("flac"), shard("vad"), shard("tiny-txt")
    assert [s["__key__"] for s in segments] == [s["__key__"] for s in audio] == list(recordings)
    assert segments[1]["vad.npy"].shape == (0,) and np.diff(segments[2]["vad.npy"]).max() > 30
    keys = [f"{s['__key__']}_{i:03}" for s in segments for i in range(merged(s["vad.npy"]))]
    assert [s["__key__"] for s in texts] == keys == ["z_000", "m_000", "m_001", "a_000"]
    assert "anywhere else" in texts[1]["txt"]
    back = sql(f"SELECT key, txt FROM read_derived('{corpus}', 'tiny-txt')")
    assert [(row["key"], row["txt"]) for row in back] == [(s["__key__"], s["txt"]) for s in texts]


@pytest.mark.parametrize("rate", [16_000, 48_000])
def test_lhotse_loads_opus_that_was_made_at_any_rate(tmp_path, rate):
    ffmpeg("-f", "lavfi", "-i", f"sine=d=2:r={rate}", tmp_path / "a.opus")
    query = f"SELECT key, audio FROM read_audio('{tmp_path}/a.opus')"
    earrow("export", query, "-o", tmp_path / "out", "--format", "lhotse")
    (cut,) = lhotse.load_manifest(tmp_path / "out/cuts_train.jsonl.gz")
    found = soundfile.info(cut.recording.sources[0].source)
    assert (
        (cut.sampling_rate, cut.num_samples) == (found.samplerate, found.frames) == (48_000, 96_000)
    )


def test_the_card_is_yaml_whatever_a_column_is_called(tmp_path):
    name = "a\x7f\x85\x92\u2028: [b"
    query = f"SELECT audio, 1 AS \"{name}\" FROM read_audio('{SAMPLE}') LIMIT 1"
    earrow("export", query, "-o", tmp_path, "--format", "hf")
    front = yaml.safe_load((tmp_path / "README.md").read_text().split("\n---\n")[0])
    assert [feature["name"] for feature in front["dataset_info"]["features"]] == ["audio", name]


@pytest.mark.parametrize("format", ["opus", "mp3", "flac"])
def test_a_padded_clip_in_any_codec_has_its_sound_between_two_silences(format, tmp_path):
    query = (
        f"SELECT key, slice(audio, 1, 3) AS audio FROM read_audio('{SAMPLE}') WHERE key = 'kitchen'"
    )
    flags = ["--format", "hf", "--audio-format", format, "--pad", "0.25"]
    earrow("export", query, "-o", tmp_path / "hub", *flags)
    (row,) = pyarrow.parquet.read_table(tmp_path / "hub/data").to_pylist()
    (file := tmp_path / row["audio"]["path"]).write_bytes(row["audio"]["bytes"])
    found = np.frombuffer(ffmpeg("-i", file, "-ar", "16000", "-f", "f32le", "-"), np.float32)
    with tarfile.open(SAMPLE) as tar:
        expected = np.pad(soundfile.read(tar.extractfile("kitchen.flac"))[0][16000:48000], 4000)
    assert file.suffix == f".{format}" and len(found) == len(expected)
    assert np.corrcoef(found, expected)[0, 1] > 0.95


def test_the_clips_that_cannot_reach_a_loudness_are_counted(tmp_path):
    tone = 0.01 * np.sin(np.arange(32000) / 3)
    soundfile.write(tmp_path / "even.wav", tone, 16000)
    soundfile.write(tmp_path / "click.wav", np.append(tone, 0.9), 16000)
    query = f"SELECT key, audio FROM read_audio('{tmp_path}/*.wav')"
    done = earrow("export", query, "-o", tmp_path / "hub", "--format", "hf", "--loudness", "-20")
    assert b"1 of 2 clips could not reach the loudness" in done.stderr


def test_tags_are_those_that_ffmpeg_wrote(tmp_path):
    tags = {"title": "Tïtle", "artist": "A, B", "album": "Show", "date": "2020"}
    flags = [flag for tag in tags.items() for flag in ("-metadata", "=".join(tag))]
    for suffix in ("mp3", "flac", "ogg", "m4a", "opus"):
        ffmpeg("-f", "lavfi", "-i", "sine=d=1", *flags, tmp_path / f"{suffix}.{suffix}")
    found = sql(f"SELECT audio_tags(audio) AS tags FROM read_audio('{tmp_path}')")
    assert found == [{"tags": tags}] * 5
