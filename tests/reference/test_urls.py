"""HTTP servers as they really behave: signed URLs, throttling, and files that are replaced."""

import json
import time

import pyarrow
import pyarrow.parquet
import pytest

import servers
from conftest import earrow, sql
from places import Place, noise, tar

RECIPE = "SELECT shard, key AS src_key, audio, audio_stats(audio)['peak'] AS peak FROM recordings"
SECONDS = "SELECT sum(duration(audio)) AS seconds FROM read_audio('{}')"


class Signed(servers.Files):
    """As a bucket answers a presigned URL: only a GET, and only with the signature of the day."""

    def answer(self):
        if self.command != "GET" or not self.path.endswith(f"X-Amz-Signature={self.server.valid}"):
            return 403, {}, b""
        return super().answer()


@pytest.fixture
def signed(tmp_path):
    shard = tar({"a.wav": noise(0, 1), "b.wav": noise(1, 2), "bad.wav": b"<html>"})
    Place.on_disk(tmp_path).write({"www/x.tar": shard, "r.sql": RECIPE.encode()})
    with servers.serving(Signed, root=tmp_path / "www", has_ranges=True) as server:

        def sign(signature):
            server.valid = signature
            return f"{server.url}/x.tar?X-Amz-Expires=9&X-Amz-Signature={signature}"

        server.sign = sign
        yield server


def everything_in(folder):
    """The bytes of all files, and the rows of those that are Parquet."""
    files = [file for file in folder.rglob("*") if file.is_file()]
    tables = [pyarrow.parquet.read_table(file) for file in files if file.suffix == ".parquet"]
    return repr([file.read_bytes() for file in files]) + repr([t.to_pylist() for t in tables])


def test_a_secret_is_never_kept_and_a_fresh_one_means_the_same_source(signed, tmp_path):
    def run(signature, *flags, status):
        url = signed.sign(signature).replace("://", "://me:hush-password@")
        return earrow("run", "r.sql", url, "-o", "out", *flags, cwd=tmp_path, status=status).stderr

    said = run("hush-1", "--limit", "1", status=0) + run("hush-2", status=3)
    assert b"done: 2 recordings" in said and b"out has 2 rows" in said
    export = ["export", "out", "-o", "hub", "--format", "hf"]
    said += earrow(*export, cwd=tmp_path, status=1).stderr
    assert b"EARROW_SIGNED_URLS" in said
    said += earrow(*export, cwd=tmp_path, env={"EARROW_SIGNED_URLS": signed.sign("hush-3")}).stderr
    assert "hush" not in said.decode() + everything_in(tmp_path / "out")
    assert "hush" not in everything_in(tmp_path / "hub")


def test_a_job_that_stored_its_secret_exports_without_it(signed, tmp_path):
    url, public = signed.sign("hush"), f"{signed.url}/x.tar"
    earrow("run", "r.sql", url, "-o", "out", "--limit", "2", cwd=tmp_path)
    # As the first release wrote it.
    for file in (tmp_path / "out/_earrow/commits").iterdir():
        marker = json.loads(file.read_text().replace(public, url))
        for entry in marker.get("part", {}).get("data", []):
            path = tmp_path / "out" / entry["path"]
            table = pyarrow.parquet.read_table(path)
            rows = json.loads(json.dumps(table.to_pylist()).replace(public, url))
            pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows, table.schema), path)
            entry.update(bytes=path.stat().st_size, crc32=None)
        file.write_text(json.dumps(marker))
    assert (
        b"has 2 rows" in earrow("export", "out", "-o", "hub", "--format", "hf", cwd=tmp_path).stderr
    )
    assert "hush" in everything_in(tmp_path / "out")
    assert "hush" not in everything_in(tmp_path / "hub")


class Scripted(servers.Handler):
    def answer(self):
        return self.server.reply(self)


def test_an_escaped_slash_is_sent_as_it_is_and_odd_headers_do_no_harm():
    headers = {"Content-Disposition": 'attachment; filename="caf\xe9.wav"'}
    with servers.serving(Scripted, reply=lambda _: (200, headers, noise(0, 2))) as server:
        assert sql(SECONDS.format(f"{server.url}/a%2Fb/c.wav")) == [{"seconds": 2}]
    assert ("GET", "/a%2Fb/c.wav") in server.requests


def test_a_server_that_asks_for_a_pause_gets_it():
    ready = []

    def reply(_):
        ready[:] = ready or [time.monotonic() + 1]
        early = time.monotonic() < ready[0]
        server.refusals += early
        return (429, {"Retry-After": 2}, b"") if early else (200, {}, tar({"a.wav": noise(0, 2)}))

    with servers.serving(Scripted, reply=reply, refusals=0) as server:
        assert sql(SECONDS.format(f"{server.url}/x.tar")) == [{"seconds": 2}]
    assert server.refusals == 1


def test_a_file_that_is_replaced_while_it_is_read_is_never_a_mix_of_both(tmp_path):
    versions = [tar({"a.wav": noise(n, 400)}) for n in range(2)]

    def reply(request):
        version = sum(method == "GET" for method, _ in server.requests) > 1
        body, headers = versions[version], {"ETag": f'"{version}"'}
        if first := int(request.headers.get("Range", "bytes=0-")[6:].split("-")[0]):
            headers["Content-Range"] = f"bytes {first}-{len(body) - 1}/{len(body)}"
        return 206 if first else 200, headers, body[first:]

    recipe = b"SELECT shard, key AS src_key, audio_hash(audio) AS hash FROM recordings"
    Place.on_disk(tmp_path).write({"r.sql": recipe, "new.tar": versions[1]})
    with servers.serving(Scripted, reply=reply) as server:
        server.fault = lambda number, *_: "cut" if number == 1 else None
        job = ["run", "r.sql", f"{server.url}/x.tar", "-o", "out"]
        assert b"replaced while it was read" in earrow(*job, cwd=tmp_path, status=1).stderr
        earrow(*job, cwd=tmp_path)
    assert sql(f"SELECT hash FROM read_dataset('{tmp_path}/out')") == sql(
        f"SELECT audio_hash(audio) AS hash FROM read_audio('{tmp_path}/new.tar')"
    )


def test_a_file_is_read_with_its_transcript_where_listing_is_denied(store):
    place = Place.in_store(store)
    place.write({"a.wav": noise(0, 1), "a.txt": b"said"})
    store.fault = lambda _, __, path: 403 if "list-type" in path else None
    try:
        found = sql(f"SELECT text FROM read_audio('{place.url}/a.wav')", place.env)
    finally:
        store.fault = servers.no_fault
    assert found == [{"text": "said"}]


@pytest.mark.parametrize(
    "url", ["get.wav?key={}", "get.wav?hash=0123456789abcdef{}", "get?token=hush{}"]
)
def test_urls_that_differ_in_what_may_be_a_credential_are_different_files(tmp_path, url):
    with servers.serving(
        Scripted, reply=lambda ask: (200, {}, noise(0, int(ask.path[-1])))
    ) as server:

        def write(url):
            rows = [{"audio_filepath": f"{server.url}/{url.format(n)}"} for n in (1, 2, 3)]
            (tmp_path / "m.jsonl").write_text("\n".join(map(json.dumps, rows)))

        write(url)
        found = sql(f"SELECT *, duration(audio) AS s FROM read_audio('{tmp_path}/m.jsonl')")
        assert [row["s"] for row in found] == [1, 2, 3] and "hush" not in repr(found)
        write("get.wav?token=hush{}")
        assert (
            b"several tokens"
            in earrow("sql", SECONDS.format(tmp_path / "m.jsonl"), status=1).stderr
        )
