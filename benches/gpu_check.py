"""Checks every model in its folder on a GPU against the CPU, and then times it. gpu_kit.py makes the folder.

It needs no network and no Python package, and ends within `--seconds`.
"""

import argparse
import difflib
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

# A timed run is made to take about this long, so that starting and loading are a small part of it.
TIMED_SECONDS = 15


@dataclass
class Check:
    name: str
    models: list[str]
    expression: str
    # The most that `distance` may be, on average over the clips.
    tolerance: float = 0.04
    flags: list[str] = field(default_factory=list)
    is_timed: bool = True
    # The CPU's value of the expression for each clip.
    expected: list[Any] = field(default_factory=list)


def caches(kit: Path) -> dict[str, str]:
    return {"EARROW_HOME": str(kit / "home"), "HF_HUB_CACHE": str(kit / "hub")}


def values(
    earrow: Path,
    check: Check,
    clips: Path,
    flags: list[str],
    env: Mapping[str, str],
    timeout: float | None = None,
) -> list[Any]:
    query = f"SELECT {check.expression} AS value FROM read_audio($clips) ORDER BY key"
    command = [str(earrow), "sql", "--format", "jsonl", "-p", f"clips={clips}", *flags, query]
    done = subprocess.run(
        command, env=env, capture_output=True, text=True, check=True, timeout=timeout
    )
    return [json.loads(line)["value"] for line in done.stdout.splitlines()]


def distance(a: Any, b: Any) -> float:
    """The share of two texts' words that differ, or the mean difference of numbers. Unlike shapes count as 1."""
    if isinstance(a, str) and isinstance(b, str):
        return 1 - difflib.SequenceMatcher(None, a.split(), b.split(), autojunk=False).ratio()
    if isinstance(a, int | float) and isinstance(b, int | float):
        return abs(a - b)
    if isinstance(a, dict) and isinstance(b, dict):
        return distance(list(a.values()), list(b.values()))
    if isinstance(a, list) and isinstance(b, list) and len(a) == len(b) > 0:
        return statistics.mean(min(1, distance(x, y)) for x, y in zip(a, b, strict=True))
    return float(a != b)


class Card:
    def __init__(self, kit: Path, device: str, seconds: float) -> None:
        self.kit, self.device, self.deadline = kit, device, time.monotonic() + seconds
        # A GPU that fails its trial would be refused, and then nothing would show how it errs.
        self.env = os.environ | caches(kit) | {"HF_HUB_OFFLINE": "1", "EARROW_TRUST_GPU": "1"}

    def run(self, check: Check, clips: Path) -> tuple[list[Any], float]:
        flags, start = ["--device", self.device, *check.flags], time.monotonic()
        found = values(self.kit / "earrow", check, clips, flags, self.env, self.deadline - start)
        return found, time.monotonic() - start

    def verdict(self, check: Check) -> str:
        found, seconds = self.run(check, self.kit / "clips")
        apart = distance(check.expected, found)
        verdict = "ok" if apart <= check.tolerance else "FAILED"
        return (
            f"{verdict} | {apart:.4f} from the CPU, of {check.tolerance} allowed; {seconds:.1f} s"
        )

    def speed(self, check: Check) -> str:
        """Copies of the clips are added until a run is long enough."""
        clips = self.kit / "clips"
        audio_seconds = sum(self.run(Check("", [], "duration(audio)"), clips)[0])
        with tempfile.TemporaryDirectory() as scratch:
            made, copies = 0, 1
            while True:
                for copy in range(made, copies):
                    shutil.copytree(clips, Path(scratch, str(copy)))
                made, (_, seconds) = copies, self.run(check, Path(scratch))
                if seconds > TIMED_SECONDS / 2:
                    pace = copies * audio_seconds / seconds
                    return f"{pace:,.0f}× real time | {len(check.expected) * copies:,} clips in {seconds:.1f} s"
                copies = int(copies * min(16, TIMED_SECONDS / seconds))

    def rows(self, checks: list[Check]) -> Iterator[str]:
        """All verdicts come before any timing, since they matter more if the time runs out."""
        steps = [(check, self.verdict) for check in checks]
        for check, step in steps + [(check, self.speed) for check in checks if check.is_timed]:
            try:
                result = step(check)
            except subprocess.CalledProcessError as error:
                result = f"FAILED | {' '.join(error.stderr.split())[-400:]}"
            except subprocess.TimeoutExpired:
                result = "UNFINISHED | out of time"
            yield f"| {check.name} | {result} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--seconds", type=float, default=570)
    parser.add_argument("--only", nargs="+", help="the names of some checks")
    given = parser.parse_args()

    kit = Path(__file__).resolve().parent
    checks = [Check(**fields) for fields in json.loads((kit / "checks.json").read_text())]
    checks = [check for check in checks if check.name in (given.only or [check.name])]
    print("| Check | Result | |\n|---|---|---|")
    failures = 0
    for row in Card(kit, given.device, given.seconds).rows(checks):
        failures += "| FAILED |" in row or "| UNFINISHED |" in row
        print(row, flush=True)
    raise SystemExit(f"{failures} failed or were not finished" if failures else 0)


if __name__ == "__main__":
    main()
