"""Kills, failing disks and failing stores. After each, a rerun must give the rows of an undisturbed run."""

import collections
import concurrent.futures
import io
import itertools
import random
import time
from pathlib import Path

import huggingface_hub
import pyarrow.parquet
import pytest

import servers
from conftest import SAMPLE, finish, sql, start, sweep
from places import PEAKS, Place, noise, tar

# With a window, rows wait for the end of their part, and a short interval makes many small parts.
IN_PARTS = f"SELECT *, count(*) OVER (PARTITION BY shard, src_key) AS n FROM ({PEAKS})"
# A second query, which numbers the rows of all recordings.
REVISED = f"""SELECT *, src_key || second AS key, 0 AS place FROM ({IN_PARTS});
SELECT shard, src_key, key, row_number() OVER (ORDER BY key) AS place FROM output"""


class Job:
    """A job over `place`/in, which is run into new folders."""

    def __init__(self, place, recipe, *flags):
        self.place, self.numbers, self.earlier = place, itertools.count(), {}
        self.command = ["run", recipe, (place / "in").url, *flags]

    def new_folder(self):
        out = self.place / f"out-{next(self.numbers)}"
        out.write(self.earlier)
        return out

    def start(self, out, **env):
        return start(*self.command, "-o", out.url, env=out.env | env)

    def run_undisturbed(self):
        out, began = self.new_folder(), time.monotonic()
        finish(self.start(out))
        self.seconds, self.expected = time.monotonic() - began, out.plain()
        return out

    def assert_rerun_completes(self, out, why):
        rerun = finish(self.start(out), status=None)
        assert rerun.returncode == 0, (why, rerun.stderr)
        assert out.plain() == self.expected, why


def small_job(place, tmp_path, has_changed):
    """Loose files, a tar and a gzip tar. If one `has_changed`, the job must replace a part."""
    (tmp_path / "peaks.sql").write_text(PEAKS)
    job = Job(place, tmp_path / "peaks.sql", "--threads", "1")
    shards = {"x.tar": tar({"b.wav": noise(1, 2)}), "y.tar.gz": tar({"c.wav": noise(2, 1)}, "w:gz")}
    (place / "in").write(shards | {"a.wav": noise(3, 1)})
    if has_changed:
        job.earlier = job.run_undisturbed().read()
        (place / "in").write({"a.wav": noise(4, 2)})
    job.run_undisturbed()
    rows = [(row["key"], row["rows"]) for row in job.expected["status"]]
    assert rows == [("a", 1 + has_changed), ("b", 2), ("c", 1)]
    return job


def assert_retried_or_told(done, why):
    errors = [line for line in done.stderr.decode().splitlines() if line.startswith("error: ")]
    assert (done.returncode, len(errors)) in [(0, 0), (1, 1)], (why, done.stderr)
    assert b"panic" not in done.stderr and b"internal" not in done.stderr, (why, done.stderr)


@pytest.fixture(params=["disk", "store"])
def place(request, tmp_path):
    if request.param == "disk":
        return Place.on_disk(tmp_path / "root")
    return Place.in_store(request.getfixturevalue("store"))


@pytest.fixture
def faulty(store):
    yield store
    store.fault = servers.no_fault


def test_a_job_killed_at_random_moments_is_finished_by_a_rerun(place, tmp_path):
    (tmp_path / "parts.sql").write_text(IN_PARTS)
    flags = ["--commit-every", "0.3", "--threads", "1", "--partition-by", "is_odd"]
    job = Job(place, tmp_path / "parts.sql", *flags)
    shard = tar({f"{n}.wav": noise(n, 2) for n in range(4)})
    (place / "in").write({"x.tar": shard} | {f"loose-{n}.wav": noise(9 + n, 3) for n in range(3)})
    rows = job.run_undisturbed().committed()
    assert len(rows) == 4 * 2 + 3 * 3

    def kill_and_rerun(moment):
        out = job.new_folder()
        process = job.start(out)
        time.sleep(moment * job.seconds)
        process.kill()
        finish(process, status=None)
        visible = out.plain()["data"]
        committed = out.committed() if "_earrow/commits/0000000000.json" in out.read() else []
        keys = {row["src_key"] for row in committed}
        assert committed == [row for row in rows if row["src_key"] in keys], moment
        assert {row["src_key"] for row in visible} <= keys, moment
        job.assert_rerun_completes(out, moment)
        return len(committed)

    draw = random.Random(8)
    moments = [draw.random() for _ in range(50)]
    counts = set(map(kill_and_rerun, sweep(sorted(moments), 8)))
    # On a busy machine, a sample's few kills can all come too early or too late.
    while len(counts) < 3 and moments:
        counts.add(kill_and_rerun(moments.pop()))
    assert len(counts) >= 3, "the kills have missed the middle of the job"


def test_a_revision_that_is_killed_at_each_commit_or_has_a_rival_is_finished(tmp_path):
    (tmp_path / "revised.sql").write_text(REVISED)
    place = Place.on_disk(tmp_path / "root")
    job = Job(place, tmp_path / "revised.sql", "--commit-every", "0.001", "--threads", "1")
    (place / "in").write({f"{n}.wav": noise(n, 2) for n in range(4)})
    count = sum("commits/" in name for name in job.run_undisturbed().read())
    rows = sorted(job.expected["data"], key=lambda row: row["key"])
    assert [row["place"] for row in rows] == list(range(1, 9)) and count >= 6
    for number in range(1, count):
        out = job.new_folder()
        process, marker = job.start(out), Path(out.path, f"_earrow/commits/{number:010}.json")
        while not marker.exists() and process.poll() is None:
            time.sleep(0.001)
        process.kill()
        finish(process, status=None)
        job.assert_rerun_completes(out, number)
    for attempt in range(5):
        out = job.new_folder()
        list(map(finish, [job.start(out) for _ in range(3)]))
        assert out.plain() == job.expected, attempt


@pytest.mark.parametrize("has_changed", [False, True])
def test_each_operation_on_a_disk_fails_in_turn(tmp_path, has_changed, failing_disk):
    shim, root = failing_disk, tmp_path / "root"
    job = small_job(Place.on_disk(root), tmp_path, has_changed)
    (root / "tmp").mkdir()

    def fail(number):
        out, log = job.new_folder(), tmp_path / f"{number}.log"
        fault = {"FAULT_ROOT": str(root), "FAULT_AT": str(number), "FAULT_LOG": str(log)}
        done = finish(job.start(out, LD_PRELOAD=shim, TMPDIR=root / "tmp", **fault), status=None)
        operations = log.read_text().splitlines()
        why = operations[number : number + 1]
        assert_retried_or_told(done, why)
        if done.returncode == 0:
            assert out.plain() == job.expected, why
        else:
            assert b"Input/output error" in done.stderr or b"No space" in done.stderr, (why, done)
            job.assert_rerun_completes(out, why)
        return operations

    operations = fail(-1)
    kinds = {"open", "read", "write", "sync", "list", "stat", "resolve", "rename"}
    assert {line.split()[0] for line in operations} >= kinds | {
        "delete" if has_changed else "mkdir"
    }
    by_kind = collections.defaultdict(list)
    for number, line in enumerate(operations):
        by_kind[line.split()[0]].append(number)
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        list(pool.map(fail, [n for numbers in by_kind.values() for n in sweep(numbers, 2)]))


@pytest.mark.parametrize("has_changed", [False, True])
@pytest.mark.parametrize("fault", [403, "lost"])
def test_each_request_to_a_store_fails_in_turn(faulty, tmp_path, fault, has_changed):
    job = small_job(Place.in_store(faulty), tmp_path, has_changed)
    out = job.new_folder()
    faulty.requests.clear()
    finish(job.start(out))
    assert len(faulty.requests) >= 20
    for number in sweep(range(len(faulty.requests)), 5):
        out = job.new_folder()
        faulty.requests.clear()
        faulty.fault = lambda at, *_, number=number: fault if at == number else None
        done = finish(job.start(out), status=None)
        faulty.fault, why = servers.no_fault, faulty.requests[number : number + 1]
        # The count of requests can differ a little from run to run.
        if not why:
            continue
        assert_retried_or_told(done, why)
        assert done.returncode == (fault == 403), (why, done.stderr)
        if done.returncode == 0:
            assert out.plain() == job.expected, why
        job.assert_rerun_completes(out, why)


@pytest.mark.parametrize("fault", [429, 503, "cut"])
def test_a_store_that_throttles_or_cuts_replies_short_is_asked_again(faulty, tmp_path, fault):
    job, seen = small_job(Place.in_store(faulty), tmp_path, has_changed=True), set()

    def the_first_time(_, method, path):
        is_new = (method, path) not in seen
        seen.add((method, path))
        return (
            fault if is_new and (fault != "cut" or (method == "GET" and "?" not in path)) else None
        )

    out, faulty.fault = job.new_folder(), the_first_time
    finish(job.start(out))
    assert out.plain() == job.expected


@pytest.mark.parametrize("fault", ["stalls", "cut", 404])
@pytest.mark.parametrize("name", ["a.wav", "x.tar", "y.tar.gz"])
def test_a_source_that_stalls_or_vanishes_is_no_bad_recording(faulty, tmp_path, name, fault):
    job = small_job(Place.in_store(faulty), tmp_path, has_changed=False)
    out = job.new_folder()
    faulty.fault = lambda _, method, path: fault if method == "GET" and name in path else None
    done = finish(job.start(out, EARROW_STORE_TIMEOUT="1"), status=1)
    assert name in done.stderr.decode()
    faulty.fault = servers.no_fault
    job.assert_rerun_completes(out, done.stderr)


def test_a_fault_in_the_middle_of_a_parquet_file_is_no_damage(faulty, tmp_path):
    (tmp_path / "peaks.sql").write_text(PEAKS)
    job, file = Job(Place.in_store(faulty), tmp_path / "peaks.sql"), io.BytesIO()
    cells = [
        {"bytes": noise(n, 0.1) + random.Random(n).randbytes(3 << 20), "path": f"{n}.wav"}
        for n in range(8)
    ]
    pyarrow.parquet.write_table(pyarrow.table({"audio": cells}), file, row_group_size=1)
    (job.place / "in").write({"x.parquet": file.getvalue()})
    faulty.requests.clear()
    job.run_undisturbed()
    reads = [at for at, (_, path) in enumerate(faulty.requests) if path.endswith("x.parquet")]
    assert len(job.expected["status"]) == 8 and len(reads) > 1
    for read in sweep(reads, 3):
        out = job.new_folder()
        faulty.requests.clear()
        faulty.fault = lambda at, _, path, read=read: (
            403 if at >= read and "x.parquet" in path else None
        )
        finish(job.start(out), status=1)
        faulty.fault = servers.no_fault
        job.assert_rerun_completes(out, read)


def test_a_file_that_goes_between_the_listing_and_its_turn_is_no_bad_recording(faulty, tmp_path):
    job = small_job(Place.on_disk(tmp_path / "root"), tmp_path, has_changed=False)
    out, file = Place.in_store(faulty), tmp_path / "root/in/a.wav"

    def move_it(_, method, path):
        if method == "PUT" and file.exists():
            file.rename(tmp_path / "away")

    faulty.fault = move_it
    assert b"a.wav: no such file" in finish(job.start(out), status=1).stderr
    faulty.fault = servers.no_fault
    (tmp_path / "away").rename(file)
    job.assert_rerun_completes(out, file)


def test_a_file_that_a_rival_has_published_is_no_error(faulty, tmp_path):
    job = small_job(Place.in_store(faulty), tmp_path, has_changed=False)
    out = job.new_folder()

    def let_a_rival_go_first(_, method, path):
        if method == "PUT" and "/data/" in path:
            faulty.fault = servers.no_fault
            rival = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{faulty.port}"}
            finish(job.start(out, **rival))

    faulty.fault = let_a_rival_go_first
    finish(job.start(out))
    assert out.plain() == job.expected


class Hub(servers.Handler):
    """Serves the files in `server.root` as those of any model."""

    def answer(self):
        file = self.server.root / self.path.rpartition("/")[2]
        if not file.is_file():
            return 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": "1" * 40}, b""
        return 200, {"ETag": f'"{file.name}"', "X-Repo-Commit": "1" * 40}, file.read_bytes()


@pytest.mark.parametrize("fault", ["cut", "stalls"])
def test_a_half_downloaded_model_is_never_used(tmp_path, env, fault):
    tiny = Path(huggingface_hub.hf_hub_download("openai/whisper-tiny", "model.safetensors")).parent
    query = f"SELECT transcribe(audio, {{model: 'org/{fault}'}})['text'] AS text FROM read_audio('{SAMPLE}') WHERE key = 'station'"
    with servers.serving(Hub, root=tiny) as hub:
        env = env | {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": str(tmp_path)}
        hub.fault = lambda _, *asked: (
            fault if asked[0] == "GET" and "safetensors" in asked[1] else None
        )
        process = start("sql", query, env=env)
        while fault == "stalls" and process.poll() is None:
            if any(file.stat().st_size > 5e7 for file in tmp_path.rglob("blobs/*")):
                process.kill()
            time.sleep(0.05)
        done = finish(process, status=1 if fault == "cut" else -9)
        assert fault == "stalls" or b"cannot fetch model.safetensors" in done.stderr
        hub.fault = servers.no_fault
        assert sql(query, env) == sql(query.replace(f"org/{fault}", "tiny"))
