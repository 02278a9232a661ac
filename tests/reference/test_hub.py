"""Fetching models from a server that answers as the Hugging Face Hub does, into the cache of its own client."""

import hashlib
import json

import huggingface_hub
import pytest
import tokenizers

import servers
from conftest import earrow, sql

COMMIT = "1" * 40
VOCABULARY = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0, "a": 7}, "?")).to_str()
FILES = {"config.json": b"{}", "tokenizer.json": VOCABULARY.encode(), "model.safetensors": b""}
QUERY = "SELECT tokenize('a', 'org/name') AS ids"


class Hub(servers.Handler):
    def answer(self):
        *_, repository, _, revision, name = self.path.split("/")
        if repository == "gated":
            return 403, {"X-Error-Code": "GatedRepo"}, b""
        if revision not in ("main", COMMIT):
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        if name not in FILES:
            return 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT}, b""
        git = hashlib.sha1(b"blob %d\0%s" % (len(FILES[name]), FILES[name])).hexdigest()
        body = self.server.page if self.command == "GET" and self.server.page else FILES[name]
        return 200, {"ETag": f'"{git}"', "X-Repo-Commit": COMMIT}, body


@pytest.fixture
def hub(tmp_path):
    with servers.serving(Hub, page=None) as server:
        server.env = {"HF_ENDPOINT": server.url, "HF_HUB_CACHE": str(tmp_path)}
        yield server


def cached(tmp_path, name):
    return huggingface_hub.try_to_load_from_cache("org/name", name, cache_dir=tmp_path)


@pytest.mark.parametrize("fault", ["status", "page", "silence"])
def test_what_is_not_the_file_never_enters_the_cache(hub, tmp_path, fault):
    hub.page = b"<html>Sign in</html>" if fault == "page" else None
    answer = {"status": 403, "silence": "stalls"}.get(fault)
    hub.fault = lambda _, method, __: answer if method == "GET" else None
    said = earrow("sql", QUERY, env=hub.env | {"EARROW_STORE_TIMEOUT": "1"}, status=1).stderr
    assert b"cannot fetch config.json" in said and cached(tmp_path, "config.json") is None
    hub.page, hub.fault = None, servers.no_fault
    assert sql(QUERY, hub.env) == [{"ids": [7]}]
    with open(cached(tmp_path, "tokenizer.json")) as file:
        assert json.load(file) == json.loads(VOCABULARY)


def test_a_cached_file_that_is_damaged_is_fetched_again(hub, tmp_path):
    sql(QUERY, hub.env)
    with open(cached(tmp_path, "tokenizer.json"), "w") as file:
        file.write(VOCABULARY.replace('"a":7', '"a":8'))
    assert sql(QUERY, hub.env) == [{"ids": [7]}]


def test_a_snapshot_that_the_hubs_client_fetched_serves_offline(hub, tmp_path):
    for name in FILES:
        huggingface_hub.hf_hub_download("org/name", name, endpoint=hub.url, cache_dir=tmp_path)
    assert sql(QUERY, hub.env | {"HF_HUB_OFFLINE": "1"}) == [{"ids": [7]}]


@pytest.mark.parametrize(
    ("model", "message"), [("org/gated", b"accept its terms"), ("org/name@v9", b"no revision 'v9'")]
)
def test_a_refusal_is_named(hub, model, message):
    query = QUERY.replace("org/name", model)
    assert message in earrow("sql", query, env=hub.env, status=1).stderr
