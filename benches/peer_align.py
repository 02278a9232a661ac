"""The peer: transformers' wav2vec2 and torchaudio's forced alignment, on a LibriSpeech tree. Prints the words' times as JSON.

Usage: peer_align.py FOLDER MODEL
"""

import json
import sys
import time
from pathlib import Path

import torch
import torchaudio.functional

from peer_wav2vec2 import Ctc

FRAME_SECONDS = 0.02
# A word, its start and its end.
Word = tuple[str, float, float]


def align(model: Ctc, clip: Path, text: str) -> list[Word]:
    tokenizer = model.processor.tokenizer
    tokens = torch.tensor([tokenizer(text).input_ids])
    logprobs = model.logits(clip).log_softmax(-1)[None]
    path, scores = torchaudio.functional.forced_align(
        logprobs, tokens, blank=tokenizer.pad_token_id
    )
    spans = torchaudio.functional.merge_tokens(path[0], scores[0], blank=tokenizer.pad_token_id)
    words, first = [], 0
    for word in text.split():
        last = first + len(word) - 1
        words.append((word, spans[first].start * FRAME_SECONDS, spans[last].end * FRAME_SECONDS))
        first = last + 2
    return words


def transcripts(folder: Path) -> dict[Path, str]:
    """Each utterance below `folder`, in order, with its text."""
    return {
        chapter.with_name(f"{key}.flac"): text
        for chapter in sorted(folder.rglob("*.trans.txt"))
        for key, text in sorted(line.split(" ", 1) for line in chapter.read_text().splitlines())
    }


def main(folder: str, name: str) -> None:
    model, start = Ctc(name), time.perf_counter()
    words = {
        clip.stem: align(model, clip, text) for clip, text in transcripts(Path(folder)).items()
    }
    json.dump({"words": words, "seconds": time.perf_counter() - start}, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
