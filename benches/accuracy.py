"""What each precision costs, and earrow at f32 against the reference implementations."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import corpora
import measure
import reference_openai
import reference_whisper


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earrow", type=Path)
    parser.add_argument("librispeech", type=Path)
    parser.add_argument("--model", default="base")
    arguments = parser.parse_args()
    repository = f"openai/whisper-{arguments.model}"

    with tempfile.TemporaryDirectory() as scratch:
        shard = Path(scratch, "long.tar")
        references, _ = corpora.long_recordings(arguments.librispeech, shard)

        def transcribe(precision: str, timestamps: str = "none") -> list[dict[str, Any]]:
            job = Path(scratch, precision + timestamps)
            flags = ["--model", arguments.model, "--language", "en", "--device", "cpu"]
            flags += ["--precision", precision, "--timestamps", timestamps]
            measure.run(arguments.earrow, "transcribe", shard, "-o", job, *flags)
            wer = corpora.wer(references, corpora.texts_of_job(job))
            print(f"WER at {precision}, timestamps {timestamps}: {wer:.2f}%", flush=True)
            return corpora.rows_of_job(job)

        transcribe("int8")
        transcribe("f16")
        rows, by_segments, by_words = (transcribe("f32", t) for t in ("none", "segments", "words"))
        clips = list(corpora.chunks(shard, rows))

    greedy = reference_whisper.Greedy(repository)
    texts = (greedy.transcribe(clip, "en").text for clip in clips)
    equal = sum(row["text"] == text for row, text in zip(rows, texts, strict=True))
    print(f"{equal} of {len(rows)} chunks have the text of transformers")

    found = reference_openai.OpenAi(repository).compare(clips, by_segments, by_words)
    print(f"{found.equal_segments} of {found.chunks} chunks have the segments of openai-whisper")
    median, tail = (1000 * np.percentile(found.seconds, rank) for rank in (50, 99))
    print(
        f"{len(found.probabilities)} of its {found.words} words are the same. Their times differ by "
        f"{median:.0f} ms at the median and {tail:.0f} ms at the 99th percentile, and their "
        f"probabilities by {np.median(found.probabilities):.6f} at the median"
    )


if __name__ == "__main__":
    main()
