"""ONNX Runtime's real CUDA provider, on a fake driver that computes nothing: see fake_cuda.c."""

import collections
import json
import os
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

import fake_cuda
import random_models
from conftest import DATA, SAMPLE, earrow, graphs_of, sql

CLIPS = DATA / "librispeech" / "test-clean" / "121"
MEGABYTE = 1 << 20

# The operators whose CUDA kernels have been read against their use, as docs/gpu.md tells, and the
# types of data that they are used with. One that is not here needs the same reading.
IN_BOTH = """Add Cast Conv Gather Gelu Identity LayerNormalization MatMul MultiHeadAttention Reshape
Shape Slice Split Transpose"""
IN_F32 = """Concat Div GatherElements Greater Less LogSoftmax Max Min Mul Pad ReduceLogSumExp ReduceMax
ReduceMean ReduceSum Softmax Sqrt Sub TopK Where"""
CHECKED = {"FLOAT16": IN_BOTH, "FLOAT": f"{IN_BOTH} {IN_F32}", "INT64": "Concat", "BOOL": "Or"}

LEFT_TO_THE_CPU = """
import sys, onnxruntime
for path in sys.argv[1:]:
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    session = onnxruntime.InferenceSession(path, options, providers=["CUDAExecutionProvider"])
    for part in session.get_provider_graph_assignment_info():
        if part.ep_name != "CUDAExecutionProvider":
            print(*(node.op_type for node in part.get_nodes()))
"""


@pytest.fixture(scope="module")
def fake(tmp_path_factory):
    return fake_cuda.build(tmp_path_factory.mktemp("cuda"))


@pytest.fixture
def transcribe(fake, tmp_path):
    """Runs a job on a fake machine. Gives what it said, and the driver's counts."""

    def run(*arguments, status=0, env=None, **machine):
        report = tmp_path / "report.json"
        machine = {f"FAKE_CUDA_{name.upper()}": str(value) for name, value in machine.items()}
        env = fake | machine | {"FAKE_CUDA_REPORT": str(report)} | (env or {})
        flags = ["-o", tmp_path / "out", "--model", "tiny", "--vad", "none"]
        said = earrow("transcribe", *arguments, *flags, status=status, env=env).stderr.decode()
        return said, json.loads(report.read_text()) if report.exists() else None

    return run


def operators(path):
    """Each operator of a graph, with the type of its data."""
    graph = onnx.load(path, load_external_data=False).graph
    types = {tensor.name: tensor.data_type for tensor in graph.initializer}
    types |= {value.name: value.type.tensor_type.elem_type for value in graph.input}
    kinds = onnx.TensorProto
    for node in graph.node:
        data = types[node.input[node.op_type == "Where"]]
        yield node.op_type, kinds.DataType.Name(data)
        made = {"Less": kinds.BOOL, "Greater": kinds.BOOL, "Shape": kinds.INT64}
        made = node.attribute[0].i if node.op_type == "Cast" else made.get(node.op_type, data)
        types |= dict.fromkeys(node.output, made)


@pytest.mark.parametrize("precision", ["f16", "f32"])
def test_every_operator_has_a_cuda_kernel_whose_rules_were_read(fake, precision):
    graphs = sorted(graphs_of("tiny", precision).glob("*.onnx"))
    assert len(graphs) == 8
    used = {pair for path in graphs for pair in operators(path)}
    assert used <= {(name, kind) for kind, names in CHECKED.items() for name in names.split()}

    command = [sys.executable, "-c", LEFT_TO_THE_CPU, *graphs]
    # The operators that stay on the CPU make a shape and a bound, which Reshape and Slice read on the host.
    left = subprocess.check_output(command, env=os.environ | fake, text=True).split()
    assert left == ["Concat", "Gather"]


@pytest.mark.parametrize("capability", [75, 90])
@pytest.mark.parametrize("precision", ["f16", "f32"])
def test_the_provider_accepts_every_way_of_decoding(transcribe, precision, capability):
    flags = ["--timestamps", "words", "--beam-size", "3", "--prompt", "Once upon a time"]
    flags += ["--window", "fit"]
    said, _ = transcribe(SAMPLE, "--precision", precision, *flags, capability=capability)
    assert f"({precision}) on cuda:0 (Fake)" in said and "3 ok, 0 empty, 0 failed" in said


@pytest.mark.parametrize("model", ["wav2vec2", "xlsr", "x_vector", "encodec"])
def test_the_provider_accepts_the_other_models(fake, env, tmp_path, model):
    folder = "facebook/wav2vec2-base-960h" if model == "wav2vec2" else tmp_path
    if model != "wav2vec2":
        getattr(random_models, model)(folder)
    function = {"x_vector": "speaker_embedding", "encodec": "codec_tokens"}.get(model, "transcribe")
    query = f"SELECT {function}(audio, {{model: '{folder}'}}) IS NULL AS lost FROM read_audio('{SAMPLE}')"
    done = earrow(
        "sql",
        "--format",
        "csv",
        "--device",
        "cuda:0,1",
        query,
        env=fake | env | {"FAKE_CUDA_GPUS": "2"},
    )
    assert (
        done.stdout.split() == [b"lost"] + [b"false"] * 3
        and b"on cuda:0 (Fake), cuda:1" in done.stderr
    )

    graph = graphs_of(folder, "f16", env)
    command = [sys.executable, "-c", LEFT_TO_THE_CPU, graph]
    assert subprocess.check_output(command, env=os.environ | fake, text=True).split() == []


def test_the_provider_accepts_the_models_for_speakers_and_quality(fake, env):
    calls = "diarize(audio)", "speech_quality(audio)", "speaker_embedding(audio, {model: 'ge2e'})"
    query = (
        f"SELECT {' + '.join(f'count({call})' for call in calls)} AS n FROM read_audio('{CLIPS}')"
    )
    assert sql(query, fake | env, ["--device", "cuda"]) == [{"n": 3 * 20}]

    plain = env | {"EARROW_KERNELS": "none"}
    graphs = [graphs_of(model, "f32", plain) for model in ("pyannote", "ge2e")]
    graphs += graphs_of("dnsmos", "f32", plain).glob("*.onnx")
    command = [sys.executable, "-c", LEFT_TO_THE_CPU, *graphs]
    assert subprocess.check_output(command, env=os.environ | fake, text=True).split() == []


@pytest.mark.parametrize("precision", ["f16", "f32"])
@pytest.mark.parametrize("head", ["tdt", "ctc"])
def test_the_provider_accepts_parakeet(fake, env, tmp_path, head, precision):
    random_models.parakeet(tmp_path, head)
    options = f"model: '{tmp_path}', precision: '{precision}', other_model: 'tiny'"
    query = f"SELECT count(transcribe(audio, {{{options}}})) AS n FROM read_audio('{CLIPS}')"
    done = earrow(
        "sql",
        "--format",
        "csv",
        "--device",
        "cuda",
        query,
        env=fake | env | {"FAKE_CUDA_TOKENS": "5"},
    )
    assert done.stdout.split() == [b"n", b"20"] and b"on cuda:0 (Fake)" in done.stderr

    graphs = graphs_of(tmp_path, precision, env).glob("*.onnx")
    left = subprocess.check_output(
        [sys.executable, "-c", LEFT_TO_THE_CPU, *graphs], env=os.environ | fake, text=True
    )
    # Those that stay on the CPU work out the bounds and shapes of the relative positions.
    assert set(left.split()) <= {"Add", "Concat", "Sub"}


def test_auto_takes_the_gpu_and_a_step_brings_back_a_few_numbers_per_row(transcribe):
    said, counts = transcribe(CLIPS, "--language", "en")
    assert "(f16) on cuda:0 (Fake)" in said and "20 ok" in said
    # The most is a batch's chances of silence and of 99 languages. One row of logits is 207,460 bytes.
    assert 0 < counts["largest_download"] <= 20 * 100 * 4


def test_what_a_step_of_decoding_asks_of_the_driver(transcribe, tmp_path):
    """docs/gpu.md quotes these counts."""
    trace = tmp_path / "trace"
    transcribe(CLIPS, "--language", "en", "--no-fallback", "--limit", "2", endless=1, trace=trace)
    events = [line.split() for line in trace.read_text().splitlines()]
    # A step ends with two downloads: the tokens, and their log probabilities.
    ends = [n for n, (event, _) in enumerate(events) if event == "download"]
    step = events[ends[-3] + 1 : ends[-1] + 1]
    counts = collections.Counter(event for event, _ in step)
    layers = 4
    assert 0 < counts.pop("launch") <= 23 * layers + 25
    assert counts == {"wait": 4, "upload": 4, "download": 2}
    # Up go two integers for each row and two that the rows share. Down come an id and a float for each.
    assert sum(int(size) for _, size in step) == 2 * 2 * 8 + 2 * 8 + 2 * (8 + 4)


def test_several_gpus_share_the_work(transcribe):
    said, counts = transcribe(CLIPS, "--device", "cuda:0,1", "--batch-size", "2", gpus=2)
    assert "on cuda:0 (Fake), cuda:1 (Fake)" in said and "20 ok" in said
    assert min(counts["launches"]) > 0


@pytest.mark.parametrize("flags", [[], ["--beam-size", "5", "--timestamps", "words"]])
def test_a_batch_of_the_longest_texts_stays_within_the_free_memory(transcribe, flags):
    # The keys and values of 64 windows would take 0.9 GB, or 2.4 GB with the beams.
    said, counts = transcribe(CLIPS, "--no-fallback", *flags, megabytes=1500, endless=1)
    assert "warning" not in said and "20 ok" in said and counts["peak"][0] < 1200 * MEGABYTE


def test_running_out_of_memory_shrinks_the_batch_and_loses_no_row(transcribe, tmp_path):
    said, _ = transcribe(CLIPS, megabytes=400, claimed_megabytes=8000)
    assert "cuda:0 (Fake) ran out of memory; going on with batches of 32" in said
    found = sql(f"SELECT src_key FROM read_dataset('{tmp_path}/out') ORDER BY 1")
    assert [Path(row["src_key"]).name for row in found] == sorted(
        path.stem for path in CLIPS.rglob("*.flac")
    )


@pytest.mark.parametrize(
    ("flags", "machine", "message"),
    [
        (["--device", "cuda"], {"gpus": 0}, "no GPU was found"),
        (["--device", "cuda"], {"version": 12040}, "is for CUDA 12.4, and CUDA 13 is needed"),
        (["--device", "cuda"], {"capability": 70}, "has compute capability 7.0"),
        (["--device", "cuda:0,1"], {}, "there is no GPU 1: the driver shows 1"),
        (["--device", "cuda", "--precision", "int8"], {}, "int8 is for the CPU"),
        ([], {"megabytes": 30}, "does not fit in the free memory of cuda:0"),
    ],
)
def test_what_is_missing_is_named_before_any_work(transcribe, tmp_path, flags, machine, message):
    said, _ = transcribe(SAMPLE, *flags, status=1, **machine)
    assert message in said and not (tmp_path / "out").exists()


def test_auto_says_why_it_passes_over_a_gpu(transcribe):
    said, counts = transcribe(SAMPLE, "--limit", "1", version=12040)
    assert "taking the CPU: NVIDIA's driver is for CUDA 12.4" in said and "(int8) on" in said
    assert counts["launches"] == [0, 0]


def test_a_job_that_began_on_the_cpu_moves_to_a_gpu_only_when_told(transcribe):
    transcribe(SAMPLE, "--device", "cpu", "--limit", "1")
    said, counts = transcribe(SAMPLE, "--limit", "2")
    assert "CPU thread" in said and counts["launches"] == [0, 0]
    said, counts = transcribe(SAMPLE, "--device", "cuda")
    assert "it goes on in f16" in said and "3 ok" in said and counts["launches"][0] > 0


def test_a_gpu_that_disagrees_with_the_cpu_is_not_used(transcribe, env):
    untrusted = env | {"EARROW_TRUST_GPU": ""}
    said, _ = transcribe(SAMPLE, "--device", "cuda", status=1, env=untrusted)
    assert "comparing cuda:0 (Fake) with the CPU" in said
    assert "disagrees with the CPU" in said and 'for "The next train to the city' in said

    said, counts = transcribe(SAMPLE, "--limit", "1", env=untrusted)
    assert "taking the CPU: cuda:0 (Fake) disagrees" in said and "(int8) on" in said
    assert "comparing" not in said and counts["launches"] == [0, 0]


def test_a_gpu_that_the_wheel_has_no_kernels_for_is_passed_over(transcribe):
    said, _ = transcribe(SAMPLE, "--limit", "1", capability=100, env={"ORT_DYLIB_PATH": ""})
    assert "compute capability 10.0, for which" in said and "(int8) on" in said
