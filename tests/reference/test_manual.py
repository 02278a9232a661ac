"""The function reference, the Rust example and the shell."""

import io
import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pexpect
import pytest

import random_models
from conftest import BINARY, DATA, ROOT, SAMPLE, earrow, sql

REFERENCE = (ROOT / "docs/functions.md").read_text()
EXAMPLES = re.findall(r"### (\w+).*?```sql\n(.*?)\n```", REFERENCE, re.DOTALL)


def test_the_reference_is_what_the_functions_say():
    assert earrow("sql", "--reference").stdout.decode() == REFERENCE, (
        "run `earrow sql --reference > docs/functions.md`"
    )
    assert len(EXAMPLES) == REFERENCE.count("### ") > 30


@pytest.fixture(scope="module")
def workplace(tmp_path_factory):
    """All that the examples name. Folders of random weights stand in for the larger models."""
    folder = tmp_path_factory.mktemp("examples")
    (folder / "corpus").mkdir()
    shutil.copyfile(SAMPLE, folder / "corpus/x-flac-000.tar")
    with tarfile.open(folder / "corpus/x-vad-000.tar.gz", "w:gz") as tar:
        np.save(array := io.BytesIO(), np.array([[0.0, 1.0]]))
        for key in ("lighthouse", "kitchen", "station"):
            member = tarfile.TarInfo(f"{key}.vad.npy")
            member.size = array.tell()
            tar.addfile(member, io.BytesIO(array.getvalue()))
    shutil.copyfile(DATA / "formats/mp3_speech_lj001-0001.mp3", folder / "talk.mp3")
    shutil.copyfile(DATA / "formats/wav_s24_stereo.wav", folder / "call.wav")
    shutil.copyfile(DATA / "longform/ami_tst00.rttm", folder / "turns.rttm")
    shutil.copyfile(DATA / "subtitles/sonnet.srt", folder / "talk.srt")
    (folder / "keep.txt").write_text("station\n")
    (folder / "fixes.csv").write_text("key,text\nstation_000,The next train.\n")
    (folder / "bad.wav").write_bytes(b"")
    inputs = [folder / "corpus", folder / "bad.wav"]
    earrow("transcribe", *inputs, "-o", folder / "out", "--model", "tiny", status=3)
    shutil.copytree(folder / "out", folder / "more")
    for name, make in {
        "facebook/encodec_24khz": random_models.encodec,
        "speechbrain/spkrec-xvect-voxceleb": random_models.x_vector,
        "microsoft/speecht5_tts": random_models.speecht5_tokenizer,
    }.items():
        (folder / name).mkdir(parents=True)
        make(folder / name)
    return folder


@pytest.mark.parametrize(("name", "example"), EXAMPLES, ids=[name for name, _ in EXAMPLES])
def test_each_example_gives_rows(name, example, workplace, env, monkeypatch):
    monkeypatch.chdir(workplace)
    rows = sql(f"SET earrow.on_error = 'fail'; {example}", env)
    assert f"{name}(" in example and rows and None not in rows[0].values()


def test_the_rust_example_mixes_its_own_functions_with_earrows():
    example = Path(BINARY).parent / "examples/own_session"
    table = subprocess.check_output([example, SAMPLE], text=True)
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[3:-1]]
    # The words of the sample's transcripts.
    assert [(row[0], row[1], row[3]) for row in rows] == [
        ("kitchen", "food", "22"),
        ("station", "travel", "11"),
    ]


def test_the_shell_completes_continues_explains_and_remembers(tmp_path):
    shutil.copyfile(SAMPLE, tmp_path / "some-shard.tar")

    def start():
        env = os.environ | {"EARROW_HOME": str(tmp_path / "home"), "TERM": "xterm"}
        return pexpect.spawn(str(BINARY), ["sql"], cwd=tmp_path, env=env, dimensions=(50, 200))

    def converse(shell, *turns):
        for typed, answer in turns:
            shell.expect_exact("earrow> ")
            shell.send(typed)
            shell.expect(answer)

    converse(
        shell := start(),
        ("SELECT slice(audio, 1, 2)\rFROM read_au\t'some-s\t');\r", r"station.flac \[1.00"),
        ("SELECT 'a;\rb' = 'x' AS same; -- done\r", r"false(?s:.*)1 row in \d+\.\d+ s"),
        ("\\h merge_se\t\r", r"max_gap +A longer pause"),
        ("\\h regexp_like\r", "regular expression"),
        ("SELECT nothing;\r", "error: .*nothing"),
        ("\\rows 3\r", ""),
        ("SELECT * FROM range(0, 1000000000000);\r", "the first 3 rows"),
        ("SELECT 40 + 2; SELECT sum(value % 7) FROM range(0, 1000000000000);\r", "1 row in"),
    )
    shell.sendintr()
    shell.expect("error: interrupted")
    converse(shell, ("SELECT 6 * 9;\r", "54"), ("\x04", pexpect.EOF))
    converse(start(), ("\x1b[A\r", "54"), ("exit\r", pexpect.EOF))
