"""Exports to the Hugging Face Hub, against a stand-in for it."""

import signal

import pytest

import fake_hub
from conftest import SAMPLE, earrow, finish, sql, start

URL = "hf://datasets/org/name"
# A file for each row makes three commits.
ROWS = f"""SELECT key || n AS key, key AS speaker, slice(audio, n / 20.0, (n + 1) / 20.0) AS audio
    FROM (SELECT key, audio, unnest(range(0, 40)) AS n FROM read_audio('{SAMPLE}'))"""
MANY = [ROWS, "--max-shard-size", "1"]
FEW = [f"SELECT key, audio, text FROM read_audio('{SAMPLE}')"]


@pytest.fixture
def hub(tmp_path):
    with fake_hub.serving() as server:
        server.env = fake_hub.environment(server, tmp_path) | {
            "EARROW_HOME": str(tmp_path / "home")
        }
        yield server


def upload(hub, *arguments, status=0):
    return earrow("export", *arguments, "-o", URL, env=hub.env, status=status).stderr.decode()


def exported(folder, *arguments):
    """The files of the same export in a local folder, with the one that every repository has."""
    earrow("export", *arguments, "-o", folder)
    files = (path for path in folder.rglob("*") if path.is_file())
    return {".gitattributes": b""} | {
        str(path.relative_to(folder)): path.read_bytes() for path in files
    }


def commits(hub):
    return sum("/commit/" in path for _, path in hub.requests)


@pytest.mark.parametrize("format", ["hf", "webdataset"])
def test_the_hub_gets_what_a_folder_does_and_privately(hub, tmp_path, format):
    assert "is private" in upload(hub, *FEW, "--format", format)
    assert hub.repository.is_private
    assert hub.repository.files == exported(tmp_path / "local", *FEW, "--format", format)
    query = "SELECT text, samples(audio) AS sound FROM read_audio('{}') ORDER BY text"
    assert sql(query.format(URL), hub.env) == sql(query.format(SAMPLE))
    assert not list((tmp_path / "home/uploads").glob("*/*/*"))
    assert "nothing new to do" in upload(hub, *FEW, "--format", format) and commits(hub) == 1


def test_nothing_is_public_unless_that_is_asked_for(hub):
    upload(hub, *FEW, "--public")
    assert not hub.repository.is_private
    assert "is public; pass --public" in upload(hub, *MANY, "--overwrite", status=1)
    assert commits(hub) == 1

    hub.repository = fake_hub.Repository(is_private=True)
    assert "is private and stays so" in upload(hub, *FEW, "--public")
    assert hub.repository.is_private


@pytest.mark.parametrize("commit", [1, 2, 3])
@pytest.mark.parametrize("is_made", [False, True])
def test_a_killed_upload_carries_on_and_never_mixes_two_exports(hub, tmp_path, commit, is_made):
    upload(hub, *FEW, "--split", "train=1,test=1")
    old, new = hub.repository.files, exported(tmp_path / "local", *MANY)
    hub.requests.clear()

    def kill(has_made):
        if has_made == is_made and commits(hub) == commit:
            process.kill()
            process.wait()
            raise ConnectionError

    hub.at_commit = kill
    process = start("export", *MANY, "-o", URL, "--overwrite", env=hub.env)
    finish(process, -signal.SIGKILL)
    made = commit - 1 + is_made
    assert len(hub.repository.commits) == 2 + made

    hub.at_commit = fake_hub.ignore
    upload(hub, *MANY, *["--overwrite"] * (made == 0))
    assert hub.repository.files == new and len(hub.repository.commits) == 2 + 3
    for files in hub.repository.commits[2:-1]:
        assert files.keys() & old.keys() == {".gitattributes"}


def test_only_an_export_is_replaced_and_only_when_asked(hub):
    hub.repository = fake_hub.Repository(True, {"README.md": b"mine"})
    assert "it has README.md" in upload(hub, *FEW, "--overwrite", status=1)

    hub.repository = None
    upload(hub, *FEW, "--format", "webdataset")
    hub.repository.files.update({"LICENSE": b"mine", "README.md": b"mine"})
    assert "pass --overwrite" in upload(hub, *FEW, status=1)
    assert "README.md is in the way" in upload(hub, *FEW, "--overwrite", status=1)
    del hub.repository.files["README.md"]
    upload(hub, *FEW, "--overwrite")
    assert sorted(name for name in hub.repository.files if not name.startswith(".")) == [
        "LICENSE",
        "README.md",
        "data/train-00000-of-00001.parquet",
    ]


def test_a_rerun_mends_what_was_deleted_and_keeps_an_edited_card(hub):
    upload(hub, *FEW)
    hub.repository.files["README.md"] += b"Licence: CC0"
    whole = dict(hub.repository.files)
    del hub.repository.files["data/train-00000-of-00001.parquet"]
    upload(hub, *FEW)
    assert hub.repository.files == whole


def test_the_test_split_stays_when_the_rows_grow(hub):
    def tested(rows):
        upload(hub, rows, "--split", "test=1s", "--split-by", "key", "--overwrite")
        query = f"SELECT key FROM read_audio('{URL}') WHERE split = 'test' ORDER BY key"
        return sql(query, hub.env)

    first = tested(ROWS + " WHERE n < 20")
    assert len(first) >= 19 and tested(ROWS) == first
    assert not any(name.startswith(".earrow-splits") for name in hub.repository.files)


def test_a_commit_by_someone_else_stops_the_upload(hub):
    def interfere(_, __, path):
        if "/commit/" in path and commits(hub) == 1:
            hub.repository.commits.append(hub.repository.files | {"LICENSE": b"theirs"})

    hub.fault = interfere
    assert "has changed during the upload" in upload(hub, *MANY, status=1)
    assert "carrying on after the 50 files" in upload(hub, *MANY)
    assert hub.repository.files["LICENSE"] == b"theirs"


def test_what_cannot_be_uploaded_is_refused_before_anything_is_made(hub, tmp_path):
    for arguments, env, status, message in [
        ([*FEW, "-o", URL, "--format", "kaldi"], {}, 2, "--format hf or webdataset"),
        ([*FEW, "-o", tmp_path / "local", "--public"], {}, 2, "--public goes with"),
        ([*FEW, "-o", URL + "/folder"], {}, 1, "goes to hf://datasets/OWNER/NAME"),
        ([*FEW, "-o", "hf://org/name"], {}, 1, "goes to hf://datasets/OWNER/NAME"),
        ([*FEW, "-o", URL], {"HF_TOKEN": "", "HF_HOME": str(tmp_path)}, 1, "set HF_TOKEN"),
        ([*FEW, "-o", URL], {"HF_TOKEN": "wrong"}, 1, "HF_TOKEN needs the right to write"),
        ([*FEW, "-o", URL, "--where", "false"], {}, 1, "no rows to export"),
    ]:
        said = earrow("export", *arguments, env=hub.env | env, status=status).stderr.decode()
        assert message in said and hub.repository is None, said
