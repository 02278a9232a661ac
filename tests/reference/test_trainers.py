"""Exports as LJ Speech and as Kaldi's folders, read by the programs that trainers use."""

import csv
import io
import signal
import subprocess
import tarfile

import kaldiio
import lhotse
import numpy as np
import pytest
import soundfile
import torchaudio
from lhotse.recipes import prepare_ljspeech

from conftest import SAMPLE, earrow, sql, sweep

# Keys, speakers and texts that a list of words or of cells between bars could trip over.
ROWS = [
    ("a b/c.d", "a", '"Stop, she said', "“Stop, she said"),
    ("x|y", "a-b", 'It was | "fine"\n\tat\u2028last. ', 'It was "fine" at last.'),
    ("a-z", "a", '"Yes," he said, "no."', "“Yes,” he said, “no.”"),
    ("z", "a", "Für 5 €", "Für 5 €"),
    ("a-m", None, "Nobody", "Nobody"),
    ("#1", "a b/c", "null", "null"),
]
TEXTS = [text for *_, text in ROWS]


def query():
    def literal(text):
        return "NULL" if text is None else f"'{text}'"

    values = (f"({n}, {', '.join(map(literal, row[:3]))})" for n, row in enumerate(ROWS))
    return f"""SELECT t.key, t.speaker, t.text, slice(audio, n, n + 0.5) AS audio
        FROM (VALUES {", ".join(values)}) t(n, key, speaker, text), read_audio('{SAMPLE}') s
        WHERE s.key = 'lighthouse' ORDER BY n"""


@pytest.fixture(scope="module")
def sounds():
    with tarfile.open(SAMPLE) as tar:
        samples, rate = soundfile.read(io.BytesIO(tar.extractfile("lighthouse.flac").read()))
    return [samples[n * rate : n * rate + rate // 2] for n in range(len(ROWS))]


def assert_same(found, texts, sounds):
    found = list(found)
    assert sorted(text for text, _ in found) == sorted(texts)
    for text, samples in found:
        np.testing.assert_array_equal(np.ravel(samples), sounds[texts.index(text)])


def read_back(folder):
    rows = sql(f"SELECT text, samples(audio) AS sound FROM read_audio('{folder}')")
    return [(row["text"], row["sound"]) for row in rows]


def test_lj_speech_is_read_by_torchaudio_lhotse_and_as_piper_reads_it(sounds, tmp_path):
    voice = tmp_path / "LJSpeech-1.1"
    said = earrow("export", query(), "-o", voice, "--format", "ljspeech").stderr
    assert b"the rows have 3 speakers" in said
    clips = torchaudio.datasets.LJSPEECH(tmp_path)
    assert_same(((text, sound) for sound, _, _, text in clips), TEXTS, sounds)
    cuts = lhotse.CutSet.from_manifests(**prepare_ljspeech(voice))
    assert_same(((cut.supervisions[0].text, cut.load_audio()) for cut in cuts), TEXTS, sounds)
    with open(voice / "metadata.csv", encoding="utf-8") as file:
        assert [row[-1] for row in csv.reader(file, delimiter="|")] == TEXTS
    assert_same(read_back(voice), TEXTS, sounds)


def test_lj_speech_lists_speakers_when_they_are_asked_for(tmp_path):
    flags = ["--format", "ljspeech", "--columns", "speaker,text", "--where", "speaker = 'a'"]
    earrow("export", query(), "-o", tmp_path, *flags, "--sample-rate", "22050")
    assert (tmp_path / "metadata.csv").read_text().splitlines() == [
        f"{name}|a|{TEXTS[row]}" for name, row in [("a_b_c_d", 0), ("a-z", 2), ("z", 3)]
    ]
    info = soundfile.info(tmp_path / "wavs/z.wav")
    assert (info.samplerate, info.channels, info.subtype) == (22050, 1, "PCM_16")


def test_a_kaldi_folder_is_sorted_as_kaldi_demands_and_read_by_kaldiio_and_lhotse(sounds, tmp_path):
    earrow("export", query(), "-o", tmp_path, "--format", "kaldi")
    folder, texts = tmp_path / "train", [" ".join(row[2].split()) for row in ROWS]
    tables = {
        name: dict(line.split(" ", 1) for line in (folder / name).read_text().splitlines())
        for name in ["wav.scp", "text", "utt2spk", "spk2utt"]
    }
    # These are the checks of Kaldi's validate_data_dir.sh.
    for name, flags in [*((name, ["-u", "-k1,1"]) for name in tables), ("utt2spk", ["-k2"])]:
        subprocess.run(["sort", "-c", *flags, folder / name], env={"LC_ALL": "C"}, check=True)
    assert list(tables["wav.scp"]) == list(tables["text"]) == list(tables["utt2spk"])
    assert not any("/" in utterance for utterance in tables["text"])
    by_speaker = [(one, who) for who, all in tables["spk2utt"].items() for one in all.split()]
    assert by_speaker == list(tables["utt2spk"].items())
    assert sorted(len(all.split()) for all in tables["spk2utt"].values()) == [1, 1, 1, 3]

    clips = kaldiio.load_scp(str(folder / "wav.scp"))
    assert_same(((tables["text"][one], clips[one][1] / 32768) for one in clips), texts, sounds)
    recordings, supervisions, _ = lhotse.load_kaldi_data_dir(folder, 16000)
    cuts = lhotse.CutSet.from_manifests(recordings, supervisions)
    assert_same(((cut.supervisions[0].text, cut.load_audio()) for cut in cuts), texts, sounds)
    assert_same(read_back(tmp_path), texts, sounds)

    whole = {path: path.read_bytes() for path in folder.iterdir()}
    for path, content in whole.items():
        path.write_bytes(content.partition(b"\n")[2])
    earrow("export", query(), "-o", tmp_path, "--format", "kaldi")
    assert {path: path.read_bytes() for path in folder.iterdir()} == whole


def test_a_kill_while_clips_replace_others_of_their_names_leaves_one_export(failing_disk, tmp_path):
    """The exports' clips have the same names and sizes, and differ only in their loudness."""

    def export(folder, loudness, kill_at=-1):
        (log := tmp_path / "log").write_text("")
        fault = {"FAULT_ROOT": str(folder), "FAULT_AT": str(kill_at), "FAULT_LOG": str(log)}
        env = fault | {"LD_PRELOAD": str(failing_disk), "FAULT_KILLS": "1"}
        flags = ["--format", "ljspeech", "--overwrite", "--loudness", str(loudness)]
        done = earrow("export", query(), "-o", folder, *flags, env=env, status=None)
        assert done.returncode in (0, -signal.SIGKILL), done.stderr
        return len(log.read_text().splitlines())

    def files(folder):
        return {
            path.relative_to(folder): path.is_file() and path.read_bytes()
            for path in folder.rglob("*")
        }

    export(whole := tmp_path / "whole", -40)
    operations = export(whole, -30)
    for kill_at in sweep(range(operations), 10):
        for rival in [False, True]:
            export(folder := tmp_path / f"{kill_at}-{rival}", -40)
            export(folder, -30, kill_at)
            if rival:
                export(folder, -35, operations - 12)
            export(folder, -30)
            assert files(folder) == files(whole), (kill_at, rival)
