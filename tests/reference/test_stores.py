"""Object stores: S3 against a real server, the others against a local web server."""

import concurrent.futures
import json
import shutil
import tarfile
import time

import pyarrow.parquet
import pytest

import servers
from conftest import DATA, SAMPLE, earrow, sql

CLIPS = DATA / "librispeech/test-clean"
HOURS = "SELECT count(*) AS n, round(sum(duration(audio)), 3) AS seconds FROM read_audio('{}')"


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """A tar and a gzip tar of the same 248 clips, and some smaller corpora."""
    root = tmp_path_factory.mktemp("corpus")
    folder = root / "bucket"
    shutil.copytree(DATA / "layouts/ljspeech", folder / "lj speech", copy_function=shutil.copyfile)
    shutil.copytree(
        DATA / "layouts/hf_parquet_fsdd", folder / "fsdd", copy_function=shutil.copyfile
    )
    shutil.copytree(CLIPS / "121", folder / "loose", copy_function=shutil.copyfile)
    shutil.copyfile(SAMPLE, folder / "sample.tar")
    for name, mode in [("x-0.tar", "w"), ("x-1.tar", "w:gz")]:
        with tarfile.open(
            folder / name, mode, **({"compresslevel": 1} if mode == "w:gz" else {})
        ) as tar:
            for clip in sorted(CLIPS.rglob("*.flac")):
                tar.add(clip, clip.name)
    return root


@pytest.fixture(scope="module")
def s3(corpus, store):
    """The store, with the corpus in it."""
    for file in filter(lambda path: path.is_file(), corpus.rglob("*")):
        name = str(file.relative_to(corpus))
        with store.client.open_output_stream(name, compression=None) as stream:
            stream.write(file.read_bytes())
    return store


@pytest.fixture
def web(corpus):
    with servers.serving(servers.Files, root=corpus, has_ranges=True) as server:
        yield server


@pytest.fixture
def recipe(tmp_path):
    (tmp_path / "r.sql").write_text(
        "SELECT shard, key AS src_key, audio, 'a/b c' AS kind FROM recordings"
    )
    return tmp_path / "r.sql"


@pytest.mark.parametrize(
    "name",
    ["x-0.tar", "x-{0..1}.tar", "x-*.tar", "lj speech", "fsdd", "loose", "loose/*/*-0001.flac"],
)
def test_s3_gives_what_the_disk_gives(s3, corpus, name):
    assert sql(HOURS.format(f"s3://bucket/{name}"), s3.env) == sql(
        HOURS.format(corpus / "bucket" / name)
    )


@pytest.mark.parametrize("name", ["x-0.tar", "x-1.tar"])
def test_a_shard_takes_a_few_requests(s3, name):
    s3.requests.clear()
    assert sql(HOURS.format(f"s3://bucket/{name}"), s3.env)[0]["n"] == 248
    assert len(s3.requests) <= 4, s3.requests


def test_headers_behind_stored_references_are_read_in_the_shards_order(s3, recipe, tmp_path):
    earrow("run", recipe, "s3://bucket/x-0.tar", "-o", tmp_path / "job", env=s3.env)
    s3.requests.clear()
    query = f"SELECT count(duration(audio)) AS n FROM read_dataset('{tmp_path}/job')"
    assert sql(query, s3.env, ["--threads", "4"]) == [{"n": 248}]
    assert len(s3.requests) <= 4, s3.requests


def test_a_transcription_job_runs_from_s3_to_s3(s3, tmp_path):
    job = ["transcribe", "s3://bucket/sample.tar", "-o", "s3://bucket/runs/one", "--model", "tiny"]
    earrow(*job, "--limit", "1", env=s3.env)
    assert b"done: 2 recordings" in earrow(*job, env=s3.env).stderr
    assert b"nothing new" in earrow(*job, env=s3.env).stderr

    earrow("transcribe", SAMPLE, "-o", tmp_path, "--model", "tiny")
    query = "SELECT key, language, text, duration(audio) FROM read_dataset('{}') ORDER BY key"
    assert sql(query.format("s3://bucket/runs/one"), s3.env) == sql(query.format(tmp_path))
    assert pyarrow.parquet.read_table("bucket/runs/one/data", filesystem=s3.client).num_rows == 4


def test_rival_writers_on_s3_commit_each_recording_once(s3, recipe):
    job = [
        "run",
        recipe,
        "s3://bucket/x-{0..1}.tar",
        "-o",
        "s3://bucket/runs/rivals",
        "--partition-by",
        "kind",
    ]
    with concurrent.futures.ThreadPoolExecutor() as pool:
        list(pool.map(lambda threads: earrow(*job, "--threads", threads, env=s3.env), "123"))
    query = "SELECT count(*) AS n, count(DISTINCT shard || src_key) AS once, min(kind) AS kind FROM read_dataset('s3://bucket/runs/rivals')"
    assert sql(query, s3.env) == [{"n": 496, "once": 496, "kind": "a/b c"}]
    table = pyarrow.parquet.read_table("bucket/runs/rivals/data", filesystem=s3.client)
    assert table["kind"].to_pylist() == ["a/b c"] * 496


def test_wrong_or_absent_credentials_and_missing_objects_are_clear(s3):
    for env, url, message in [
        (s3.env | {"AWS_SECRET_ACCESS_KEY": "wrong"}, "s3://bucket/x-0.tar", b"access denied"),
        (s3.env, "s3://bucket/none.tar", b"s3://bucket/none.tar: no such file"),
        (s3.env, "ftp://bucket/x.tar", b"unknown kind of URL"),
    ]:
        assert message in earrow("sql", HOURS.format(url), env=env, status=1).stderr

    # Without keys the request is anonymous, and the metadata service, which here is the proxy, is not asked.
    s3.requests.clear()
    env = {"AWS_ENDPOINT_URL": s3.url, "AWS_METADATA_ENDPOINT": s3.url}
    assert (
        b"access denied"
        in earrow("sql", HOURS.format("s3://bucket/x-0.tar"), env=env, status=1).stderr
    )
    assert s3.requests == [("HEAD", "/bucket/x-0.tar")]

    # Nor is it with half of a way to get credentials.
    for half in ["AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_WEB_IDENTITY_TOKEN_FILE"]:
        s3.requests.clear()
        earrow("sql", HOURS.format("s3://bucket/x-0.tar"), env=env | {half: s3.url}, status=1)
        assert s3.requests == [("HEAD", "/bucket/x-0.tar")]


@pytest.mark.parametrize("has_ranges", [True, False])
def test_http_with_retries_and_stored_references(web, corpus, recipe, has_ranges, tmp_path):
    web.has_ranges, web.fault = has_ranges, lambda number, *_: 503 if number < 2 else None
    for name in [
        "x-{0..1}.tar",
        "lj%20speech/metadata.csv",
        "fsdd/data/test-00000-of-00001.parquet",
    ]:
        assert sql(HOURS.format(f"{web.url}/bucket/{name}")) == sql(
            HOURS.format(f"file://{corpus}/bucket/{name}")
        )

    earrow("run", recipe, f"{web.url}/bucket/x-0.tar", "-o", tmp_path / "out")
    last = "SELECT duration(audio) AS s FROM (SELECT audio FROM {} ORDER BY audio['offset'] DESC LIMIT 1)"
    assert sql(last.format(f"read_dataset('{tmp_path}/out')")) == sql(
        last.format(f"read_audio('{corpus}/bucket/x-0.tar')")
    )
    assert (
        b"can only be read"
        in earrow("run", recipe, SAMPLE, "-o", f"{web.url}/out", status=1).stderr
    )


def test_hugging_face_datasets(web, corpus):
    env = {"HF_ENDPOINT": web.url, "HF_TOKEN": "dummy-token"}
    for name in ["fsdd", "x-*.tar", "sample.tar", "lj speech"]:
        assert sql(HOURS.format(f"hf://datasets/org/name/bucket/{name}"), env) == sql(
            HOURS.format(corpus / "bucket" / name)
        )
    (row,) = sql(
        "SELECT DISTINCT shard FROM read_audio('hf://datasets/org/name@main/bucket/sample.tar')",
        env,
    )
    assert row["shard"] == "hf://datasets/org/name/bucket/sample.tar"


def test_google_and_azure_urls_reach_their_endpoints(web, tmp_path):
    expected = sql(HOURS.format(SAMPLE))
    assert (
        sql(
            HOURS.format("gs://bucket/sample.tar"),
            {"GOOGLE_BASE_URL": web.url, "HOME": str(tmp_path)},
        )
        == expected
    )
    azure = {"AZURE_STORAGE_ACCOUNT_NAME": "account", "AZURE_STORAGE_ENDPOINT": web.url}
    assert sql(HOURS.format("az://bucket/sample.tar"), azure) == expected


def test_an_export_goes_from_s3_to_s3_in_parts(s3):
    # As WAV, this is several of the parts that an upload is made in.
    export = [
        "export",
        "SELECT key, audio FROM read_audio('s3://bucket/x-1.tar')",
        "-o",
        "s3://bucket/hub",
    ]
    export += ["--format", "hf", "--audio-format", "wav"]
    earrow(*export, env=s3.env)
    assert b"nothing new" in earrow(*export, env=s3.env).stderr
    assert sql(HOURS.format("s3://bucket/hub"), s3.env) == sql(
        HOURS.format("s3://bucket/x-1.tar"), s3.env
    )


@pytest.mark.parametrize("profile", ["default", "keys", "process", "broken", "absent"])
def test_a_profile_gives_the_credentials_the_endpoint_and_the_region(s3, profile, tmp_path):
    keys = f"aws_access_key_id = {servers.KEY}\naws_secret_access_key = {servers.SECRET}\n"
    # They are about to expire, so they are asked for again.
    printed = {"Version": 1, "AccessKeyId": servers.KEY, "SecretAccessKey": servers.SECRET}
    printed["Expiration"] = time.strftime("%FT%TZ", time.gmtime(time.time() + 200))
    (tmp_path / "printed").write_text(json.dumps(printed))
    (tmp_path / "credentials").write_text(f"[default]\n{keys}[keys]\n{keys}")
    (tmp_path / "config").write_text(
        f"[default]\nendpoint_url = {s3.url}\n"
        "[profile keys]\nregion = eu-north-1\nservices = local\n"
        f"[services local]\ns3 =\n  endpoint_url = {s3.url}\n"
        f"[profile process]\nendpoint_url = {s3.url}\n"
        f"credential_process = tee -a {tmp_path}/asked < {tmp_path}/printed\n"
        f"[profile broken]\nendpoint_url = {s3.url}\ncredential_process = false\n"
    )
    env = {
        "AWS_CONFIG_FILE": str(tmp_path / "config"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "credentials"),
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": s3.url,
        # A request that missed the endpoint would end here.
        "HTTPS_PROXY": "http://127.0.0.1:9",
    } | ({} if profile == "default" else {"AWS_PROFILE": profile})
    query = HOURS.format("s3://bucket/sample.tar")
    s3.requests.clear()
    if profile in ("broken", "absent"):
        said = earrow("sql", query, env=env, status=1).stderr
        assert b"the AWS profile gives no credentials" in said and not s3.requests
        assert sql(query, env | s3.env)[0]["n"] == 3
        return
    assert sql(query, env)[0]["n"] == 3
    assert all(path.startswith("/bucket") for _, path in s3.requests)
    assert f"/{'eu-north-1' if profile == 'keys' else 'us-east-1'}/s3/" in s3.authorization
    assert profile != "process" or (tmp_path / "asked").read_text().count("Version") > 1
