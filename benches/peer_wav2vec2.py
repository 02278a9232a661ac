"""The peer: transformers' wav2vec2, on each FLAC below a folder. Prints their texts as JSON.

Usage: peer_wav2vec2.py FOLDER MODEL
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import soundfile
import torch
from transformers import Wav2Vec2ForCTC, Wav2Vec2Processor


class Ctc:
    def __init__(self, name: str) -> None:
        self.processor = Wav2Vec2Processor.from_pretrained(name)
        self.model = Wav2Vec2ForCTC.from_pretrained(name)

    def logits(self, path: Path) -> Any:
        samples, rate = soundfile.read(path, dtype="float32")
        with torch.inference_mode():
            inputs = self.processor(samples, sampling_rate=rate, return_tensors="pt")
            return self.model(inputs.input_values).logits[0]

    def transcribe(self, path: Path) -> str:
        return " ".join(self.processor.decode(self.logits(path).argmax(-1)).split())


def main(folder: str, name: str) -> None:
    model, start = Ctc(name), time.perf_counter()
    # One clip at a time: padding a batch changes this model's results, and gains nothing on a CPU.
    texts = {path.stem: model.transcribe(path) for path in sorted(Path(folder).rglob("*.flac"))}
    json.dump({"texts": texts, "seconds": time.perf_counter() - start}, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
