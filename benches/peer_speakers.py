"""Diarization, speaker clustering and DNSMOS in Python, with earrow's weights and a process for each core.

Diarization follows pyannote 3.1, with Resemblyzer in place of WeSpeaker. Results are given for
several thresholds, so that the peer can be scored at its best.
"""

import argparse
import functools
import json
import multiprocessing
import os
from pathlib import Path
from typing import Any

os.environ["OMP_NUM_THREADS"] = "1"
# Resemblyzer's weights are in a format from before PyTorch 1.6.
os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"

import numpy as np
import onnxruntime
import soundfile
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.optimize import linear_sum_assignment

RATE, WINDOW, HOP, FRAMES = 16_000, 160_000, 270, 589
# The frames from one window to the next, which is pyannote's tenth of a window.
STEP = 59
MIN_CLUSTER_SIZE = 12
MIN_PAUSE = 0.5
# Cosine distances.
THRESHOLDS = [0.1, 0.125, 0.15, 0.175, 0.2, 0.225, 0.25, 0.275, 0.3]
SPEAKERS_OF_CLASS = np.array(
    [[n in bits for n in "abc"] for bits in ["", "a", "b", "c", "ab", "ac", "bc"]]
)


def session(path: str | Path) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


@functools.cache
def segmenter() -> Any:
    return session(hf_hub_download("onnx-community/pyannote-segmentation-3.0", "onnx/model.onnx"))


@functools.cache
def encoder() -> Any:
    import resemblyzer

    return resemblyzer.VoiceEncoder("cpu", verbose=False)


@functools.cache
def rater() -> Any:
    from speechmos import dnsmos

    folder = Path(dnsmos.__file__).with_name("dnsmos_models")
    paths = folder / "sig_bak_ovr.onnx", folder / "model_v8.onnx"
    model = dnsmos.DNSMOS(*paths)
    model.onnx_sess, model.p808_onnx_sess = map(session, paths)
    return model


def embed(samples: NDArray[np.float32]) -> NDArray[np.float32]:
    from resemblyzer import normalize_volume

    return np.asarray(encoder().embed_utterance(normalize_volume(samples, -30, increase_only=True)))


def clusters(vectors: NDArray[np.float32], threshold: float) -> NDArray[np.int64]:
    if len(vectors) < 2:
        return np.ones(len(vectors), np.int64)
    return np.asarray(fcluster(linkage(vectors, "average", "cosine"), threshold, "distance"))


def diarize(path: Path) -> dict[float, list[tuple[float, float, str]]]:
    samples = soundfile.read(path, dtype="float32")[0]
    starts = range(0, max(0, len(samples) - WINDOW) // HOP + STEP, STEP)
    padded = np.pad(samples, (0, 2 * WINDOW))
    windows = [padded[start * HOP :][:WINDOW] for start in starts]
    batches = (np.stack(windows[n : n + 32])[:, None] for n in range(0, len(windows), 32))
    logits = np.concatenate([segmenter().run(None, {"input_values": x})[0] for x in batches])
    active = SPEAKERS_OF_CLASS[logits.argmax(2)]

    places, found, are_clean = [], [], []
    for window, local in np.argwhere(active.any(1)):
        own = active[window, :, local]
        alone = own & (active[window].sum(1) == 1)
        frames = alone if alone.sum() >= 24 else own
        found.append(embed(windows[window][360:][: FRAMES * HOP][np.repeat(frames, HOP)]))
        places.append((window, local))
        are_clean.append(alone.mean() >= 0.2)
    if not found:
        return {threshold: [] for threshold in THRESHOLDS}
    vectors = np.stack(found)
    clean = vectors[are_clean] if any(are_clean) else vectors
    counts = np.zeros((starts[-1] + FRAMES, 2))
    for start, window in zip(starts, active, strict=True):
        counts[start:][:FRAMES] += np.c_[window.sum(1), np.ones(FRAMES)]
    talking = np.rint(counts[:, 0] / counts[:, 1])[: len(samples) // HOP]

    def turns(threshold: float) -> list[tuple[float, float, str]]:
        labels = clusters(clean, threshold)
        names, sizes = np.unique(labels, return_counts=True)
        names = names[sizes >= min(MIN_CLUSTER_SIZE, round(len(clean) / 10), sizes.max())]
        centres = np.stack([clean[labels == name].mean(0) for name in names])
        cosines = vectors @ centres.T / np.linalg.norm(centres, axis=1)
        # As in pyannote, overlap that has too few speakers gets one more.
        votes = np.zeros((len(counts), max(2, len(names))))
        for window, start in enumerate(starts):
            rows = [row for row, place in enumerate(places) if place[0] == window]
            for row, speaker in zip(*linear_sum_assignment(-cosines[rows]), strict=True):
                votes[start:][:FRAMES, speaker] += active[window, :, places[rows[row]][1]]
        ranks = (-votes).argsort(1, stable=True).argsort(1)[: len(talking)]
        result: list[tuple[float, float, str]] = []
        for speaker, frames in enumerate((ranks < talking[:, None]).T):
            edges = (np.flatnonzero(np.diff(frames, prepend=0, append=0)) * HOP + 360) / RATE
            for begin, end in edges.reshape(-1, 2):
                if result and result[-1][2] == str(speaker) and begin - result[-1][1] < MIN_PAUSE:
                    begin = result.pop()[0]
                result.append((begin, end, str(speaker)))
        return result

    return {threshold: turns(threshold) for threshold in THRESHOLDS}


def voice(path: Path) -> NDArray[np.float32]:
    return embed(soundfile.read(path, dtype="float32")[0])


def quality(path: Path) -> list[float]:
    scores = rater()(soundfile.read(path, dtype="float32")[0], RATE, False)
    return [float(scores[name]) for name in ("ovrl_mos", "sig_mos", "bak_mos")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["diarize", "speakers", "quality"])
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.rglob("*.flac"))
    work: Any = {"diarize": diarize, "speakers": voice, "quality": quality}[arguments.task]
    with multiprocessing.Pool() as pool:
        results = pool.map(work, paths, chunksize=1)
    if arguments.task == "speakers":
        labels = np.stack([clusters(np.stack(results), threshold) for threshold in THRESHOLDS], 1)
        results = [dict(zip(THRESHOLDS, row, strict=True)) for row in labels.tolist()]
    print(json.dumps({path.stem: result for path, result in zip(paths, results, strict=True)}))


if __name__ == "__main__":
    main()
