"""A Hugging Face Hub that takes uploads, as the crates `hf-hub` and `xet-client` make them.

A large file goes to Xet's store in two parts: xorbs hold its chunks, and a shard says which chunks make the
file that has a SHA-256. A commit then names the file by that hash.
"""

import base64
import hashlib
import json
import re
import struct
import urllib.parse

import pyarrow

import servers

TOKEN, STORE_TOKEN = "dummy-token", "dummy-store-token"
REPOSITORY = "/datasets/org/name"


class Repository:
    def __init__(self, is_private, files=None):
        self.is_private = is_private
        self.commits = [{".gitattributes": b""} | (files or {})]

    @property
    def head(self):
        return f"{len(self.commits):040x}"

    @property
    def files(self):
        return self.commits[-1]

    def at(self, revision):
        return self.files if revision == "main" else self.commits[int(revision, 16) - 1]


def chunks_of(xorb):
    """Each has a version, its stored size, its compression, its size, and its bytes."""
    at, chunks = 0, []
    while at < len(xorb) and xorb[at] == 0:
        stored, size = (int.from_bytes(xorb[at + n : at + n + 3], "little") for n in (1, 5))
        compression, chunk = xorb[at + 4], xorb[at + 8 : at + 8 + stored]
        if compression:
            chunk = pyarrow.decompress(chunk, size, "lz4", asbytes=True)
        if compression == 2:
            # Before compression, the bytes were grouped by their position modulo four.
            grouped, chunk = chunk, bytearray(size)
            for lane in range(4):
                count = len(range(lane, size, 4))
                chunk[lane::4], grouped = grouped[:count], grouped[count:]
        chunks.append(bytes(chunk))
        at += 8 + stored
    return chunks


def files_of(shard, xorbs):
    """After its header, a shard has records of 48 bytes: a file, its runs of chunks, and extras."""
    at = 48
    while shard[at : at + 32] != b"\xff" * 32:
        flags, runs = struct.unpack_from("<II", shard, at + 32)
        content = b""
        for run in range(1, runs + 1):
            *name, _, _, first, end = struct.unpack_from("<4Q4I", shard, at + 48 * run)
            content += b"".join(xorbs["".join(f"{word:016x}" for word in name)][first:end])
        yield content
        at += 48 * (1 + runs + runs * (flags >> 31) + (flags >> 30 & 1))


def reply(value, status=200):
    return status, {"Content-Type": "application/json"}, json.dumps(value).encode()


class Hub(servers.Handler):
    """Has `server.repository`, which is None until it is made, and `server.xorbs` and `server.blobs`.

    `server.at_commit` is called before and after each commit is made, with whether it has been.
    """

    def answer(self):
        path = urllib.parse.unquote(urllib.parse.urlsplit(self.path).path)
        is_store = re.match(r"/v\d/", path)
        if self.headers.get("Authorization") != f"Bearer {STORE_TOKEN if is_store else TOKEN}":
            return reply({"error": "Invalid credentials"}, 401)
        return self.store(path) if is_store else self.hub(path)

    def store(self, path):
        if path.startswith("/v1/xorbs/"):
            self.server.xorbs[path.rpartition("/")[2]] = chunks_of(self.body)
            return reply({"was_inserted": True})
        if path == "/v1/shards":
            for content in files_of(self.body, self.server.xorbs):
                self.server.blobs[hashlib.sha256(content).hexdigest()] = content
            return reply({"result": 1})
        return reply({}, 404)

    def hub(self, path):
        repository = self.server.repository
        if path == "/api/repos/create":
            asked = json.loads(self.body)
            assert (asked["type"], asked["organization"], asked["name"]) == (
                "dataset",
                "org",
                "name",
            )
            if repository:
                return reply({"error": "You already created this dataset repo"}, 409)
            self.server.repository = Repository(asked["private"])
            return reply({"url": self.server.url + REPOSITORY})
        if not repository or REPOSITORY not in path:
            return reply({"error": "Repository not found"}, 404)
        if path.endswith(".git/info/lfs/objects/batch"):
            return reply({"transfer": "xet", "objects": []})
        action, revision, name = [*path.partition(REPOSITORY)[2].split("/", 3), "", "", ""][1:4]
        match action:
            case "":
                return reply(
                    {"id": "org/name", "sha": repository.head, "private": repository.is_private}
                )
            case "tree":
                files = repository.at(revision).items()
                return reply(
                    [
                        {"type": "file", "path": path, "size": len(content), "oid": etag(content)}
                        for path, content in files
                        if path.startswith(name)
                    ]
                )
            case "resolve" if name in repository.at(revision):
                content = repository.at(revision)[name]
                headers = {"ETag": f'"{etag(content)}"'}
                if not (wanted := self.headers.get("Range")):
                    return 200, headers, content
                first, last = wanted.removeprefix("bytes=").split("-")
                first, last = int(first), min(int(last or len(content)), len(content) - 1)
                headers["Content-Range"] = f"bytes {first}-{last}/{len(content)}"
                return 206, headers, content[first : last + 1]
            case "preupload":
                paths = [file["path"] for file in json.loads(self.body)["files"]]
                return reply(
                    {"files": [{"path": path, "uploadMode": mode(path)} for path in paths]}
                )
            case "xet-write-token":
                return reply({"accessToken": STORE_TOKEN, "exp": 2**33, "casUrl": self.server.url})
            case "commit":
                return self.commit(
                    repository, [json.loads(line) for line in self.body.splitlines()]
                )
        return reply({"error": "Entry not found"}, 404)

    def commit(self, repository, lines):
        files = dict(repository.files)
        for kind, value in ((line["key"], line["value"]) for line in lines):
            if kind == "header" and value.get("parentCommit", repository.head) != repository.head:
                return reply({"error": "A commit has happened since"}, 412)
            if kind == "lfsFile":
                files[value["path"]] = self.server.blobs[value["oid"]]
            elif kind == "file" and mode(value["path"]) == "regular":
                files[value["path"]] = base64.b64decode(value["content"])
            elif kind == "deletedFile" and value["path"] in files:
                del files[value["path"]]
            elif kind != "header":
                return reply({"error": f"bad operation on {value['path']}"}, 400)
        self.server.at_commit(False)
        repository.commits.append(files)
        self.server.at_commit(True)
        return reply({"commitOid": repository.head})


def mode(path):
    return "lfs" if path.endswith((".parquet", ".tar")) else "regular"


def etag(content):
    return hashlib.sha1(content).hexdigest()


def ignore(_):
    pass


def serving():
    return servers.serving(Hub, repository=None, xorbs={}, blobs={}, at_commit=ignore)


def environment(server, home):
    """The variables that have earrow use `server`, with Xet's cache in `home`."""
    return {"HF_ENDPOINT": server.url, "HF_TOKEN": TOKEN, "HF_XET_CACHE": str(home / "xet")}
