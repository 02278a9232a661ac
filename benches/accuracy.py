"""earrow's f32 text against that of transformers, and what int8 costs, on long recordings."""

import argparse
import tempfile
from pathlib import Path

import corpora
import measure
import reference_whisper


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earrow", type=Path)
    parser.add_argument("librispeech", type=Path)
    parser.add_argument("--model", default="base")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        shard = Path(scratch, "long.tar")
        references, _ = corpora.long_recordings(arguments.librispeech, shard)
        for precision in ("int8", "f32"):
            job = Path(scratch, precision)
            flags = ["--model", arguments.model, "--language", "en", "--precision", precision]
            measure.run(arguments.earrow, "transcribe", shard, "-o", job, *flags)
            print(f"WER at {precision}: {corpora.wer(references, corpora.texts_of_job(job)):.2f}%")

        rows = corpora.rows_of_job(Path(scratch, "f32"))
        whisper = reference_whisper.Greedy(f"openai/whisper-{arguments.model}")
        expected = (whisper.transcribe(clip, "en").text for clip in corpora.chunks(shard, rows))
        equal = sum(row["text"] == text for row, text in zip(rows, expected, strict=True))
        print(f"At f32, {equal} of {len(rows)} chunks have the text that transformers gives")


if __name__ == "__main__":
    main()
