"""Makes a folder with which gpu_check.py checks and times every model on a GPU that has no network.

It holds earrow, its runtime and models, some speech, and the CPU's results in f32.
"""

import argparse
import json
import os
import shutil
import subprocess
from dataclasses import asdict
from pathlib import Path

import gpu_check
from gpu_check import Check

CLIPS = 24


def transcribe(model: str, options: str = "", field: str = "['text']") -> str:
    return f"transcribe(audio, {{model: '{model}', language: 'en'{options}}}){field}"


WAV2VEC2 = "facebook/wav2vec2-base-960h"
WORDS = transcribe("base", ", timestamps: 'words', prompt: 'Chapter one.'", "['words']")
CHECKS = [
    Check("base", ["base"], transcribe("base")),
    Check("base-f32", ["base"], transcribe("base"), flags=["--precision", "f32"], is_timed=False),
    Check("base-alone", ["base"], transcribe("base"), flags=["--batch-size", "1"], is_timed=False),
    Check("base-beams", ["base"], transcribe("base", ", beam_size: 5"), is_timed=False),
    Check("base-words", ["base"], WORDS, is_timed=False),
    Check("parakeet", ["parakeet"], transcribe("parakeet", ", other_model: 'none'")),
    Check("turbo", ["turbo"], transcribe("turbo")),
    Check("wav2vec2", [WAV2VEC2], transcribe(WAV2VEC2)),
    Check("align", [WAV2VEC2], "align(audio, text)['words']", is_timed=False),
    Check("diarize", ["pyannote", "ge2e"], "diarize(audio)"),
    Check("ge2e", ["ge2e"], "speaker_embedding(audio, {model: 'ge2e'})", tolerance=0.005),
    Check("x-vector", ["speechbrain/spkrec-xvect-voxceleb"], "speaker_embedding(audio)", 0.005),
    Check("dnsmos", ["dnsmos"], "speech_quality(audio)", tolerance=0.01),
    Check(
        "encodec", ["facebook/encodec_24khz"], "array_to_string(codec_tokens(audio)[1], ' ')", 0.2
    ),
    Check("large-v3", ["large-v3"], transcribe("large-v3")),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earrow", type=Path)
    parser.add_argument("librispeech", type=Path)
    parser.add_argument("kit", type=Path, help="the folder to make")
    parser.add_argument("--only", nargs="+", choices=[check.name for check in CHECKS])
    parser.add_argument("--device", default="cuda", help="whose runtime is fetched")
    given = parser.parse_args()

    kit = given.kit.resolve()
    (kit / "clips").mkdir(parents=True, exist_ok=True)
    shutil.copy(given.earrow, kit / "earrow")
    shutil.copy(gpu_check.__file__, kit)
    lines = (path.read_text().splitlines() for path in given.librispeech.rglob("*.trans.txt"))
    texts = dict(line.split(" ", 1) for chapter in lines for line in chapter)
    clips = sorted(given.librispeech.rglob("*.flac"))
    for clip in clips[:: max(1, len(clips) // CLIPS)][:CLIPS]:
        shutil.copyfile(clip, kit / "clips" / clip.name)
        (kit / "clips" / f"{clip.stem}.txt").write_text(texts[clip.stem])

    ready = []
    for check in (check for check in CHECKS if check.name in (given.only or [check.name])):
        setup = [str(given.earrow), "setup", "--device", given.device]
        setup += [f"--model={model}" for model in check.models]
        env = os.environ | gpu_check.caches(kit)
        fetched = subprocess.run(setup, env=env, capture_output=True, text=True, check=False)
        if fetched.returncode != 0:
            print(f"{check.name} is left out: {fetched.stderr.strip()}", flush=True)
            continue
        flags = ["--device", "cpu", "--precision", "f32"]
        check.expected = gpu_check.values(given.earrow, check, kit / "clips", flags, os.environ)
        ready.append(asdict(check))
        (kit / "checks.json").write_text(json.dumps(ready))
        print(f"{check.name} is ready", flush=True)
    print(f"Copy {kit} to the machine with the GPU, and there run its gpu_check.py")


if __name__ == "__main__":
    main()
