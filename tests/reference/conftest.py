"""earrow against other programs, on real corpora.

These need the debug binary (or EARROW), the corpora (EARROW_TEST_DATA), ffmpeg, SeaweedFS's `weed` and the
Python packages in docs/development.md. They fail, and are not skipped, where one is missing. `.ci/run` installs them.

A long sweep runs a seeded sample of its cases, unless EARROW_SWEEP is set.
"""

import os
import random
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

import pyarrow.fs
import pyarrow.ipc
import pytest

import servers

ROOT = Path(__file__).resolve().parents[2]
DATA = Path(os.environ.get("EARROW_TEST_DATA", ROOT.parent / "shared" / "data")).resolve()
BINARY = os.environ.get(
    "EARROW", Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"), "debug/earrow")
)
SAMPLE = ROOT / "examples" / "sample-flac-000.tar"
SWEEP = bool(os.environ.get("EARROW_SWEEP"))

Case = TypeVar("Case")

# `datasets` reports each load to a server of its own otherwise.
os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"


def sweep(cases: Iterable[Case], count: int) -> list[Case]:
    """All `cases` if EARROW_SWEEP is set, and otherwise a seeded one from each of `count` equal runs of them."""
    cases = list(cases)
    if SWEEP or len(cases) <= count:
        return cases
    draw, edges = random.Random(0), [len(cases) * n // count for n in range(count + 1)]
    return [draw.choice(cases[edges[n] : edges[n + 1]]) for n in range(count)]


@pytest.fixture(scope="session", autouse=True)
def corpora_are_there():
    assert (DATA / "librispeech").is_dir(), f"no corpora in {DATA}; set EARROW_TEST_DATA"


def start(*arguments, env=None, **options):
    # No real credentials or endpoints reach a test.
    clouds = ("AWS_", "AZURE_", "GOOGLE_", "EARROW_INSTANCE")
    clean = {name: value for name, value in os.environ.items() if not name.startswith(clouds)}
    clean |= {"AWS_CONFIG_FILE": os.devnull, "AWS_SHARED_CREDENTIALS_FILE": os.devnull}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.Popen([BINARY, *arguments], env=clean | (env or {}), **options)


def finish(process, status=0):
    """Waits for `process`, which must end with `status` unless that is None."""
    try:
        output = process.communicate(timeout=900)
    finally:
        process.kill()
    done = subprocess.CompletedProcess(process.args, process.returncode, *output)
    assert status in (None, done.returncode), done.stderr.decode()
    return done


def earrow(*arguments, status=0, **options):
    return finish(start(*arguments, **options), status)


def sql(query, env=None, flags=()):
    """The rows of a query, as dictionaries."""
    output = earrow("sql", "--format", "arrow", query, *flags, env=env).stdout
    return pyarrow.ipc.open_stream(output).read_all().to_pylist()


def graphs_of(model, precision, env=None):
    """Where a model's graphs are, which are built if need be."""
    flags = ["--model", model, "--precision", precision, "--device", "cpu"]
    lines = earrow("setup", *flags, env=env).stdout.decode().splitlines()
    return Path(next(line for line in lines if line.startswith("graphs")).split(maxsplit=1)[1])


@pytest.fixture(scope="session")
def env(tmp_path_factory):
    """A cache for the graphs of made-up models, which has the usual one's runtime."""
    home = tmp_path_factory.mktemp("home")
    usual = graphs_of("tiny", "f32").parents[1]
    for shared in ("runtime", "models"):
        (home / shared).symlink_to(usual / shared)
    return {"EARROW_HOME": str(home)}


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    """A proxy in front of an S3 server that has `bucket`, with `env` for earrow and `client` for pyarrow."""
    with (
        servers.seaweedfs(tmp_path_factory.mktemp("s3")) as port,
        servers.serving(servers.Proxy, port=port) as proxy,
    ):
        proxy.client = pyarrow.fs.S3FileSystem(
            access_key=servers.KEY,
            secret_key=servers.SECRET,
            region="us-east-1",
            endpoint_override=f"http://127.0.0.1:{port}",
            allow_bucket_creation=True,
        )
        proxy.client.create_dir("bucket")
        proxy.env = {
            "AWS_ACCESS_KEY_ID": servers.KEY,
            "AWS_SECRET_ACCESS_KEY": servers.SECRET,
            "AWS_ENDPOINT_URL": proxy.url,
        }
        yield proxy


def ffmpeg(*arguments):
    return subprocess.run(
        ["ffmpeg", "-v", "error", "-y", *arguments], stdout=subprocess.PIPE, check=True
    ).stdout


@pytest.fixture(scope="session")
def failing_disk(tmp_path_factory):
    """The library of `failing_disk.c`, for LD_PRELOAD."""
    shim = tmp_path_factory.mktemp("shim") / "shim.so"
    source = Path(__file__).with_name("failing_disk.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-w", source, "-o", shim, "-ldl"], check=True)
    return shim
