"""Builds fake_cuda.c, in the place of every NVIDIA library that ONNX Runtime's CUDA provider loads."""

import os
import re
import subprocess
from pathlib import Path

LIBRARIES = [
    "cuda.so.1",
    "cudart.so.13",
    "cublas.so.13",
    "cublasLt.so.13",
    "curand.so.10",
    "cudnn.so.9",
]


def build(folder):
    """Returns the environment in which earrow and Python find it, and `onnxruntime-gpu`."""
    package = Path(os.environ["EARROW_ONNXRUNTIME_GPU"])
    provider = package / "onnxruntime/capi/libonnxruntime_providers_cuda.so"
    imports = subprocess.check_output(["nm", "-D", "--undefined-only", provider], text=True)
    names = set(re.findall(r" (_*cu\w+)", imports))
    # cuDNN's functions are looked up by name, as they are needed.
    names |= set(map(bytes.decode, re.findall(rb"cudnn[A-Z]\w+(?=\0)", provider.read_bytes())))
    stubs = (f"__attribute__((weak)) long {name}(void) {{ return 0; }}\n" for name in names)
    (folder / "stubs.c").write_text("".join(stubs))
    (folder / "versions").write_text("".join(f"lib{name} {{}};" for name in LIBRARIES))

    source = Path(__file__).with_suffix(".c")
    flags = ["-shared", "-fPIC", "-O1", "-Wl,--version-script=versions", "-o", "fake.so"]
    subprocess.run(["cc", *flags, source, "stubs.c"], cwd=folder, check=True)
    for name in LIBRARIES:
        (folder / f"lib{name}").symlink_to("fake.so")
    return {
        "LD_LIBRARY_PATH": str(folder),
        "ORT_DYLIB_PATH": str(next(provider.parent.glob("libonnxruntime.so.*"))),
        "PYTHONPATH": str(package),
        # A driver that computes nothing would not pass the comparison with the CPU.
        "EARROW_TRUST_GPU": "1",
    }
