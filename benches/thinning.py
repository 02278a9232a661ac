"""Whisper's errors and time on short clips, with the padding of its window thinned and in full."""

import argparse
import tempfile
from pathlib import Path

import corpora
import labelled
import measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earrow", type=Path)
    parser.add_argument(
        "data", type=Path, help="has librispeech, accented, fleurs and multilingual"
    )
    parser.add_argument("--models", nargs="+", default=["base", "small"])
    parser.add_argument("--every", type=int, default=1, help="of the English clips")
    given = parser.parse_args()
    others = [labelled.with_texts(given.data / name, False) for name in ("fleurs", "multilingual")]
    kinds = {
        "read": labelled.librispeech(given.data / "librispeech")[:: given.every],
        "accented": labelled.with_texts(given.data / "accented", True)[:: given.every],
        "others": [clip for clips in others for clip in clips],
    }
    print("| Model | Window | Seconds | Read English | Learners' English | Ten languages |")
    print("|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "in")
        written = [labelled.write(folder, kind, clips) for kind, clips in kinds.items()]
        for model in given.models:
            measure.run(given.earrow, "setup", "--device", "cpu", "--model", model)
            for window in ("full", "thin"):
                job = Path(scratch, model + window)
                flags = ["--model", model, "--window", window, "--vad", "none", "--device", "cpu"]
                run = measure.run(given.earrow, "transcribe", folder, "-o", job, *flags)
                texts, cells = corpora.texts_of_job(job), [f"{run.seconds:.1f}"]
                for clips in written:
                    counts = [labelled.errors(clip, [texts[key]])[0] for key, clip in clips.items()]
                    edits, words = map(sum, zip(*counts, strict=True))
                    cells.append(f"{100 * edits / words:.1f}")
                print(f"| {model} | {window} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
