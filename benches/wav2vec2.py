"""earrow against transformers on LibriSpeech's utterances, with wav2vec2: speed and accuracy."""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

import jiwer
import soundfile

import corpora
import measure

SHORT_SECONDS = 6.25


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earrow", type=Path)
    parser.add_argument("librispeech", type=Path)
    parser.add_argument("--model", default="facebook/wav2vec2-base-960h")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    corpus, model = arguments.librispeech, ["--model", arguments.model, "--device", "cpu"]

    chapters = (path.read_text().splitlines() for path in corpus.rglob("*.trans.txt"))
    said = dict(line.split(" ", 1) for lines in chapters for line in lines)
    seconds = {path.stem: soundfile.info(path).duration for path in corpus.rglob("*.flac")}
    short = [key for key in said if seconds[key] <= SHORT_SECONDS]

    def ours(precision: str) -> tuple[measure.Run, dict[str, str]]:
        flags = [*model, "--precision", precision]
        measure.run(arguments.earrow, "setup", *flags)
        with tempfile.TemporaryDirectory() as job:
            run = measure.run(
                arguments.earrow, "transcribe", corpus, "-o", job, "--vad", "none", *flags
            )
            texts = corpora.texts_of_job(Path(job))
        return run, {Path(key).name: text for key, text in texts.items()}

    def peer() -> tuple[measure.Run, dict[str, str]]:
        script = Path(__file__).with_name("peer_wav2vec2.py")
        run = measure.run(sys.executable, script, corpus, arguments.model)
        output = json.loads(run.output)
        # Only the peer is spared its start, which is seconds of importing.
        run.seconds = output["seconds"]
        return run, output["texts"]

    int8, theirs = zip(*((ours("int8"), peer()) for _ in range(arguments.runs)), strict=True)
    f32 = (ours("f32"),)

    print(f"{len(said)} clips, {len(short)} of them short, on {measure.processor()}\n")
    print(
        "| Tool | Seconds, each run | × real time, median | WER % | CER % on short clips | Peak MB |"
    )
    print("|---|---|---|---|---|---|")
    for name, results in [("earrow, int8", int8), ("earrow, f32", f32), ("transformers", theirs)]:
        times, texts = [run.seconds for run, _ in results], results[0][1]
        wer = 100 * jiwer.wer(list(said.values()), [texts[key] for key in said])
        cer = 100 * jiwer.cer([said[key] for key in short], [texts[key] for key in short])
        each, speed = (
            ", ".join(f"{t:.1f}" for t in times),
            sum(seconds.values()) / statistics.median(times),
        )
        peak = max(run.peak_megabytes for run, _ in results)
        print(f"| {name} | {each} | {speed:.1f} | {wer:.2f} | {cer:.2f} | {peak:.0f} |")
    equal = sum(f32[0][1][key] == theirs[0][1][key] for key in said)
    print(f"\nAt f32, {equal} of {len(said)} clips have the text of transformers")


if __name__ == "__main__":
    main()
