"""Real corpora in each layout, against what Python's own readers find in them."""

import csv
import gzip
import io
import json
import subprocess
import sys
import tarfile

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import soundfile

from conftest import BINARY, DATA, earrow, sql

LAYOUTS = DATA / "layouts"


def read(folder, columns="key, text"):
    return sorted(
        tuple(row.values()) for row in sql(f"SELECT {columns} FROM read_audio('{folder}')")
    )


def pairs(path):
    return sorted(tuple(line.split(" ", 1)) for line in path.read_text().splitlines())


def seconds(path):
    return pytest.approx(soundfile.info(path).duration)


def failures(folder, tmp_path):
    recipe = tmp_path / "keys.sql"
    recipe.write_text("SELECT shard, key AS src_key FROM recordings")
    earrow("run", recipe, folder, "-o", tmp_path / "out", status=3)
    return [
        row["error"]
        for row in sql(f"SELECT error FROM read_status('{tmp_path}/out') WHERE status = 'failed'")
    ]


def test_librispeech():
    expected = [
        pair for chapter in (DATA / "librispeech").rglob("*.trans.txt") for pair in pairs(chapter)
    ]
    assert read(DATA / "librispeech", "split_part(key, '/', 4), text") == sorted(expected)
    assert len(expected) == 248


def test_text_beside_each_file():
    folder = DATA / "multilingual"
    assert read(folder) == sorted(
        (path.stem, path.read_text().rstrip("\n")) for path in folder.glob("*.txt")
    )


def test_common_voice():
    with (LAYOUTS / "common_voice/ja/validated.tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE))
    expected = sorted(
        (row["path"][:-4], row["sentence"], int(row["up_votes"]), True) for row in rows
    )
    assert read(LAYOUTS / "common_voice", "key, text, up_votes, duration(audio) > 1") == expected


def test_ljspeech():
    folder = LAYOUTS / "ljspeech"
    rows = [line.split("|") for line in (folder / "metadata.csv").read_text().splitlines()]
    expected = [(*row, seconds(folder / f"wavs/{row[0]}.wav")) for row in rows]
    assert read(folder, "key, text, normalized_text, duration(audio)") == expected


def test_hugging_face_parquet():
    rows = pyarrow.parquet.read_table(LAYOUTS / "hf_parquet_fsdd/data").to_pylist()
    rows.sort(key=lambda row: row["audio"]["path"][:-4])
    expected = [
        (row["audio"]["path"][:-4], row["label"], seconds(io.BytesIO(row["audio"]["bytes"])))
        for row in rows
    ]
    assert read(LAYOUTS / "hf_parquet_fsdd", "key, label, duration(audio)") == expected


def test_wenet_shards_lists_and_kaldi_folders_agree():
    folder = LAYOUTS / "kaldi_wenet"
    expected = [(key, text, seconds(folder / f"{key}.wav")) for key, text in pairs(folder / "text")]
    assert read(folder, "key, text, duration(audio)") == expected
    assert read(folder / "data.list", "key, txt, duration(audio)") == expected
    assert read(LAYOUTS / "webdataset_wenet", "key, txt, duration(audio)") == expected


def test_kaldi_with_commands(tmp_path):
    folder = LAYOUTS / "kaldi_mini_librispeech"
    assert read(folder) == pairs(folder / "text")
    assert read(folder, "key, speaker") == pairs(folder / "utt2spk")
    assert (
        sum(
            "`sox -r 16000" in error and "never runs" in error
            for error in failures(folder, tmp_path)
        )
        == 38
    )


def test_lhotse(tmp_path):
    folder = LAYOUTS / "lhotse"
    assert read(folder / "cuts.json", "text, speaker, duration(audio)") == [
        ("EXAMPLE OF TEXT", "libri-spk1", 10.0)
    ]
    assert read(folder / "audio.json", "key, duration(audio)") == [("recording-1", 16.04)]
    with gzip.open(folder / "mini_librispeech/supervisions.jsonl.gz") as lines:
        expected = sorted((row["id"], row["text"]) for row in map(json.loads, lines))
    assert read(folder / "mini_librispeech") == expected
    assert len(read(folder, "key")) == 2 + 38
    assert sum("is a shell command" in error for error in failures(folder, tmp_path)) == 38


def test_nemo_names_its_missing_audio(tmp_path):
    folder = LAYOUTS / "nemo_an4"
    rows = [json.loads(line) for line in (folder / "train_manifest.json").read_text().splitlines()]
    assert read(folder, "text, duration") == sorted((row["text"], row["duration"]) for row in rows)
    errors = "\n".join(failures(folder, tmp_path))
    assert all(f"{row['audio_filepath']}: no such file" in errors for row in rows)


def test_rttm():
    turns = [line.split() for line in (DATA / "longform/ami_tst00.rttm").read_text().splitlines()]
    found = sql(f"SELECT key, tstart, tend, speaker FROM read_rttm('{DATA}/longform')")
    assert [tuple(row.values()) for row in found] == [
        (t[1], float(t[3]), float(t[3]) + float(t[4]), t[7]) for t in turns
    ]


def test_arrays_as_numpy_saves_them(tmp_path):
    arrays = {
        f"{code}.npy": np.arange(6).reshape(2, 3).astype(code)
        for code in ["b", "B", "h", "H", "i", "I", "q", "Q", "e", "f", "d"]
    }
    arrays = {
        f"{number}.npy": array
        for number, array in enumerate([*arrays.values(), np.asfortranarray(arrays["d.npy"])])
    }
    with tarfile.open(tmp_path / "x.tar", "w", format=tarfile.PAX_FORMAT) as tar:
        for name, array in arrays.items():
            np.save(tmp_path / name, array)
            tar.add(tmp_path / name, f"é/a.{name}")
    (row,) = sql(f"SELECT * FROM read_webdataset('{tmp_path}/x.tar')")
    assert row["key"] == "é/a" and all(row[name] == [[0, 1, 2], [3, 4, 5]] for name in arrays)


def measured(query):
    """The output of a query, the bytes that it read, and its peak memory."""
    script = """import os, resource, subprocess, sys
child = subprocess.Popen(sys.argv[1:])
os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
read = open(f"/proc/{child.pid}/io").read().split()[1]
child.wait()
print(read, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)"""
    command = [
        sys.executable,
        "-c",
        script,
        BINARY,
        "sql",
        "--format",
        "csv",
        "--memory",
        "256M",
        query,
    ]
    *_, answer, read, peak = subprocess.run(
        command, capture_output=True, check=True, text=True
    ).stdout.split()
    return answer, int(read), int(peak)


def noise(megabytes, seed):
    wav = io.BytesIO()
    samples = np.random.default_rng(seed).integers(-9999, 9999, megabytes * 500_000, np.int16)
    soundfile.write(wav, samples, 50_000, format="WAV")
    return wav.getvalue()


def test_only_the_headers_of_a_plain_tar_are_read(tmp_path):
    (tmp_path / "x.wav").write_bytes(noise(1, 0))
    with tarfile.open(tmp_path / "x.tar", "w", format=tarfile.USTAR_FORMAT) as tar:
        for number in range(50):
            tar.add(tmp_path / "x.wav", f"{number}.wav")
    table, (_, idle, _) = f"read_audio('{tmp_path}/x.tar')", measured("SELECT 1")
    for query, expected in [
        (f"SELECT count(*) FROM {table}", "50"),
        (f"SELECT key FROM {table} WHERE key = '7'", "7"),
        (f"SELECT key FROM {table} LIMIT 5", "4"),
    ]:
        answer, read, _ = measured(query)
        assert answer == expected and read - idle < 512 * 80


def test_metadata_in_parquet_gives_each_file_once(tmp_path):
    (tmp_path / "a.wav").write_bytes(noise(1, 0))
    table = pyarrow.table({"file_name": ["a.wav"], "text": ["said"]})
    pyarrow.parquet.write_table(table, tmp_path / "metadata.parquet")
    assert sql(f"SELECT key, text FROM read_audio('{tmp_path}')") == [{"key": "a", "text": "said"}]


def test_parquet_with_large_cells_is_read_in_bounded_memory(tmp_path):
    schema = pyarrow.schema(
        {"audio": pyarrow.struct({"bytes": pyarrow.binary(), "path": pyarrow.string()})}
    )
    with pyarrow.parquet.ParquetWriter(
        tmp_path / "x.parquet", schema, compression="none"
    ) as writer:
        for group in range(12):
            rows = [{"audio": {"bytes": noise(5, group * 10 + n), "path": None}} for n in range(10)]
            writer.write_table(pyarrow.Table.from_pylist(rows, schema))
    answer, _, peak = measured(
        f"SELECT sum(duration(audio)) FROM read_audio('{tmp_path}/x.parquet')"
    )
    # The file is 600 MB.
    assert answer == "6000.0" and peak < 400e6
