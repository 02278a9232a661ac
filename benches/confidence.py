"""Fits the weights of `cross_check` to the clips that `curate` cuts from half of the speakers."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, logit

import measure
import trust

LABELS = "verdict.words END AS words,"
EVIDENCE = "clip.words AS own_words, verdict.disputed AS disputed, clip.unheard AS unheard,"


def features(row: trust.Row) -> NDArray[np.float64]:
    """For each word: 1, the log odds of its probability, whether it is disputed, and the share of words that are."""
    own = logit(np.clip([word["probability"] for word in row["own_words"]], 1e-4, 1 - 1e-4))
    disputed, ones = np.array(row["disputed"], float), np.ones(len(own))
    return np.stack([ones, own, disputed, ones * disputed.mean()], 1)


def fit(rows: list[trust.Row], count: int) -> NDArray[np.float64]:
    """The weights of the first `count` features with the least cross-entropy, in which each clip counts once."""
    words = np.concatenate([features(row)[:, :count] for row in rows])
    clips: NDArray[np.int64] = np.repeat(
        np.arange(len(rows)), [len(row["own_words"]) for row in rows]
    )
    right = np.array([max(0, 1 - row["edits"] / max(1, row["words"])) for row in rows])
    heard = np.array([1 - row["unheard"] / (row["tend"] - row["tstart"]) for row in rows])

    def loss(weights: NDArray[np.float64]) -> float:
        means = np.bincount(clips, expit(words @ weights)) / np.bincount(clips)
        confidence = np.clip(means * heard**2, 1e-6, 1 - 1e-6)
        return float(-(right * np.log(confidence) + (1 - right) * np.log1p(-confidence)).sum())

    return np.asarray(minimize(loss, np.zeros(count)).x)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earrow", type=Path)
    parser.add_argument("data", type=Path, help="has librispeech, accented and fleurs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = trust.Bench(arguments.earrow, arguments.data, Path(scratch))
        recipe, folder = Path(scratch, "evidence.sql"), Path(scratch, "mixed")
        shown = measure.run(arguments.earrow, "run", "curate", "--show").output
        recipe.write_text(shown.replace(LABELS, LABELS + EVIDENCE))
        recordings = bench.corpus(folder) | bench.in_a_room(folder)
        recordings = {key: own for key, own in recordings.items() if own.is_fitted}
        # At this threshold, every clip gets a second opinion.
        paths = [folder / f"{key}.flac" for key in recordings]
        rows = bench.curate(*paths, "-p", "min_confidence=1", recipe=recipe)[1]
        rows = [row for row in trust.scored(recordings, rows, folder) if row["text"]]
    print(f"With a second opinion: {fit(rows, 4).round(2)}\nAlone: {fit(rows, 2).round(2)}")


if __name__ == "__main__":
    main()
