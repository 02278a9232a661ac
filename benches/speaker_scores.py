"""Scores of diarization, by pyannote.metrics, and of speakers across a corpus."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pyannote.core import Annotation, Segment, Timeline
from pyannote.metrics.diarization import DiarizationErrorRate

# A start and an end in seconds, and who speaks.
Turn = tuple[float, float, str]


def read_rttm(path: Path) -> dict[str, list[Turn]]:
    turns: dict[str, list[Turn]] = {}
    for _, key, _, start, seconds, _, _, speaker, *_ in map(
        str.split, path.read_text().splitlines()
    ):
        turns.setdefault(key, []).append((float(start), float(start) + float(seconds), speaker))
    return turns


def error_rate(
    right: dict[str, list[Turn]],
    found: dict[str, list[Turn]],
    collar: float = 0.0,
    skip_overlap: bool = False,
) -> float:
    """The diarization error rate, pooled over the recordings of `right`."""
    metric = DiarizationErrorRate(collar=collar, skip_overlap=skip_overlap)
    for key, true_turns in right.items():
        reference, hypothesis = Annotation(), Annotation()
        for annotation, turns in (reference, true_turns), (hypothesis, found[key]):
            for track, (start, end, speaker) in enumerate(turns):
                annotation[Segment(start, end), track] = speaker
        metric(reference, hypothesis, uem=Timeline([Segment(0, 1e6)]))
    return float(abs(metric))


def pairwise(speakers: dict[str, Any]) -> tuple[float, float]:
    """The precision and recall of pairs with one speaker. A key starts with the true speaker and a dash."""

    def pairs(labels: Iterable[Any]) -> int:
        return sum(n * (n - 1) // 2 for n in Counter(labels).values())

    right = [key.split("-")[0] for key in speakers]
    both = pairs(zip(right, speakers.values(), strict=True))
    return both / max(1, pairs(speakers.values())), both / pairs(right)
