"""Timing whole processes."""

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

# A child's peak memory counts its parent's at the fork, so a small process starts the real one.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[2:])
seconds = time.perf_counter() - start
used = resource.getrusage(resource.RUSAGE_CHILDREN)
open(sys.argv[1], "w").write(f"{seconds} {used.ru_utime + used.ru_stime} {used.ru_maxrss}")
sys.exit(status)
"""


@dataclass
class Run:
    seconds: float
    core_seconds: float
    peak_megabytes: float
    output: str


def run(*command: str | Path) -> Run:
    with tempfile.NamedTemporaryFile("r") as figures:
        launch = [sys.executable, "-S", "-c", LAUNCHER, figures.name, *command]
        done = subprocess.run(launch, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise SystemExit(f"{command[0]} failed:\n{done.stderr}")
        seconds, core_seconds, peak = map(float, figures.read().split())
    # Linux counts in kibibytes, macOS in bytes.
    return Run(
        seconds, core_seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6, done.stdout
    )


def processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.split(":")[1].strip() for line in lines if line.startswith("model name"))
    return next(names, "an unknown processor")
