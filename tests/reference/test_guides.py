"""The manual's commands do what it says, and its links, messages and variables exist."""

import contextlib
import difflib
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
import soundfile

import fake_hub
import servers
from conftest import BINARY, ROOT, sql

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
SOURCE = "\n".join(
    path.read_text() for folder in ("src", "signal/src") for path in (ROOT / folder).rglob("*.rs")
)


def run(script, folder, env=None):
    """What a script prints, in a folder that has the sample. Any server that it leaves is ended."""
    if not (folder / "examples").exists():
        (folder / "examples").symlink_to(ROOT / "examples")
    env = os.environ | {"PATH": f"{Path(BINARY).parent}:{os.environ['PATH']}"} | (env or {})
    with (folder / "printed").open("w") as log:
        options = {"cwd": folder, "env": env, "stdout": log, "stderr": log}
        shell = subprocess.Popen(["bash", "-ec", script], start_new_session=True, **options)
    try:
        status = shell.wait(900)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    printed = (folder / "printed").read_text()
    assert status == 0, printed
    return printed


def follow(page, folder, env=None, replacing=()):
    """Runs a guide's commands, which must print each line of its blocks of text."""
    text = (ROOT / "docs" / page).read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
    for old, new in replacing:
        assert old in script
        script = script.replace(old, new)
    printed = run(script, folder, env)
    for line in "".join(re.findall(r"```text\n(.*?)```", text, re.DOTALL)).splitlines():
        assert line in printed
    return printed


def test_the_readme_shows_real_output(tmp_path):
    readme = (ROOT / "README.md").read_text()
    [job] = re.findall(r"cargo run --release -- (.*)", readme)
    run(f"earrow {job}", tmp_path)
    [console] = re.findall(r"```console\n(.*?)```", readme, re.DOTALL)
    for example in console.split("$ ")[1:]:
        command, _, shown = example.partition("\n")
        # Another processor may change a word, or the size of a file.
        assert difflib.SequenceMatcher(None, run(command, tmp_path), shown, False).ratio() > 0.95


def test_transcribing_a_corpus(tmp_path):
    with fake_hub.serving() as hub:
        # The models come from the cache, which this fills.
        run("earrow setup", tmp_path)
        env = fake_hub.environment(hub, tmp_path)
        follow("guides/transcribe.md", tmp_path, env, [("OWNER/NAME", "org/name")])
    assert hub.repository.files["README.md"] == (tmp_path / "dataset/README.md").read_bytes()
    for export in ("dataset", "data"):
        heard = " ".join(
            row["text"] for row in sql(f"SELECT text FROM read_audio('{tmp_path / export}')")
        )
        assert all(word in heard for word in ("lighthouse", "apples", "platform"))


def test_making_a_voice(tmp_path):
    follow("guides/tts-voice.md", tmp_path)
    lines = (tmp_path / "voice/metadata.csv").read_text().splitlines()
    book = (tmp_path / "book.txt").read_text().splitlines()
    assert " ".join(line.split("|")[1] for line in lines) == f"{book[3]} {book[2]}"
    assert {soundfile.info(clip).samplerate for clip in (tmp_path / "voice/wavs").iterdir()} == {
        22050
    }


def test_curating_podcasts(tmp_path):
    # Small Whispers stand in for Parakeet.
    small = "run curate -p model=base -p second_model=tiny"
    follow("guides/podcasts.md", tmp_path, replacing=[("run curate", small)])
    kept = sql(f"SELECT DISTINCT src_key FROM read_audio('{tmp_path}/dataset') ORDER BY 1")
    assert [row["src_key"].removesuffix("-rerun") for row in kept] == ["kitchen", "lighthouse"]


def test_scoring_a_model(tmp_path):
    printed = follow("guides/scoring.md", tmp_path)
    assert re.search(r"whisper-base +\| \d.*\n.*whisper-tiny +\| \d", printed)


def test_running_on_many_machines(tmp_path):
    [port] = servers.free_ports(1)
    follow("guides/many-machines.md", tmp_path, replacing=[("50050", str(port))])
    texts = "SELECT key, text FROM read_dataset('{}') ORDER BY key"
    assert sql(texts.format(tmp_path / "out")) == sql(texts.format(tmp_path / "out2")) != []


def test_correcting_a_dataset(tmp_path):
    follow("changes.md", tmp_path, replacing=[("history out", "history out > history")])
    unmatched = (tmp_path / "history").read_text().partition("no longer match")[2]
    assert "lighthouse_001" in unmatched and "kitchen" not in unmatched
    rows = sql(f"SELECT DISTINCT src_key, split FROM read_audio('{tmp_path}/hub') ORDER BY split")
    assert [tuple(row.values()) for row in rows] == [
        ("lighthouse", "test"),
        ("lighthouse", "train"),
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings}


def test_each_message_in_the_page_on_trouble_is_one_of_earrows():
    cells = re.findall(
        r"^\| (`.*?`) \|", (ROOT / "docs/troubleshooting.md").read_text(), re.MULTILINE
    )
    parts = [part for cell in cells for part in re.split(r"`, `|…", cell.strip("`"))]
    assert len(parts) > 30 and [part for part in parts if part.strip() not in SOURCE] == []


def test_the_table_has_every_variable():
    listed = (ROOT / "docs/environment.md").read_text()
    read = set(re.findall(r'"((?:EARROW|ORT|HF)_[A-Z_]+)"', SOURCE))
    assert len(read) > 10 and [name for name in read if f"`{name}`" not in listed] == []


def test_cargo_install_from_git_finds_one_binary():
    command = ["cargo", "metadata", "--no-deps", "--format-version=1"]
    packages = json.loads(subprocess.check_output(command, cwd=ROOT))["packages"]
    targets = [target for package in packages for target in package["targets"]]
    assert [target["name"] for target in targets if "bin" in target["kind"]] == ["earrow"]
