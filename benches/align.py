"""Alignment: the accuracy and the speed of `align`, and of the recipe on chapters against their books."""

import argparse
import itertools
import json
import random
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
import soundfile

import alignments
import corpora
import measure
import peer_align
from alignments import Rows
from peer_wav2vec2 import Ctc

MODEL = "facebook/wav2vec2-base-960h"
TEXT_BYTES = 5_000_000


class Benchmark:
    def __init__(self, given: argparse.Namespace, scratch: Path) -> None:
        self.given, self.scratch = given, scratch
        self.texts = peer_align.transcripts(given.librispeech)
        self.books = {book.stem: book for book in sorted(given.books.glob("*.txt"))}
        self.chapters = {
            name: [clip for clip in self.texts if clip.stem.startswith(f"{name}-")]
            for name in self.books
        }

    def sql(self, query: str) -> tuple[measure.Run, Rows]:
        result = self.scratch / "result.parquet"
        result.unlink(missing_ok=True)
        run = measure.run(
            self.given.earrow, "sql", "--device", "cpu", f"COPY ({query}) TO '{result}'"
        )
        return run, pyarrow.parquet.read_table(result).to_pylist()

    def recipe(self, audio: Path, book: Path, *flags: str) -> tuple[measure.Run, Rows]:
        job = Path(tempfile.mkdtemp(dir=self.scratch))
        command = [
            "run",
            "align",
            str(audio),
            "-o",
            str(job),
            "-p",
            f"text={book}",
            "--device",
            "cpu",
        ]
        return measure.run(self.given.earrow, *command, *flags), corpora.rows_of_job(job)

    def clips(self) -> None:
        corpus = self.given.librispeech
        ours, rows = self.sql(f"SELECT key, align(audio, text) AS a FROM read_audio('{corpus}')")
        words = {Path(row["key"]).name: row["a"]["words"] for row in rows}
        peer = json.loads(measure.run(sys.executable, peer_align.__file__, corpus, MODEL).output)
        fields = ("word", "tstart", "tend")
        theirs = {
            key: [dict(zip(fields, word, strict=True)) for word in all]
            for key, all in peer["words"].items()
        }
        for name, found in [("earrow", words), ("torchaudio", theirs)]:
            errors = np.array(alignments.boundary_errors(found, self.given.word_times))
            within = np.mean(errors.round() <= 100)
            report(
                f"Word starts and ends, {name}",
                f"median {np.median(errors):.0f} ms; {within:.1%} of {len(errors)} within 100 ms",
            )
        # Only the peer is spared its start, which is seconds of importing.
        ratio = peer["seconds"] / ours.seconds
        report(
            "`align` beside the peer",
            f"{ours.seconds:.1f} s against {peer['seconds']:.1f} s: {ratio:.2f}×",
        )
        passed = np.mean([row["a"]["score"] >= 0.5 for row in rows])
        report("Right transcripts with a `score` of 0.5 or more", f"{passed:.1%} of {len(rows)}")

    def scores(self) -> None:
        some = dict(list(self.texts.items())[:: self.given.every])
        manifest = alignments.write_wrong_transcripts(some, self.scratch)
        scores = (
            "align(audio, text)['score'] AS wrong, align(audio, \"right\")['score'] AS true_score"
        )
        _, rows = self.sql(f"SELECT fault, {scores} FROM read_audio('{manifest}')")
        for fault, name in [
            ("changed", "One word in ten changed"),
            ("missing", "One sentence missing"),
        ]:
            wrong, right = np.array(
                [(row["wrong"], row["true_score"]) for row in rows if row["fault"] == fault]
            ).T
            lower, under = np.mean(wrong < right), np.mean(wrong < 0.5)
            report(
                name,
                f"{lower:.1%} of {len(wrong)} score lower than the right text, and {under:.1%} under 0.5",
            )

    def chapters_and_books(self) -> None:
        model, names = Ctc(MODEL), list(self.books)
        references: dict[str, str] = {}
        texts: dict[str, str] = {}
        wrongly_kept = 0
        for name, other in zip(names, names[1:] + names[:1], strict=True):
            clips, audio = self.chapters[name], self.scratch / f"{name}.flac"
            alignments.join(clips, audio)
            words = {clip.stem: peer_align.align(model, clip, self.texts[clip]) for clip in clips}
            _, rows = self.recipe(audio, self.books[name])
            share, said, written, cut = alignments.kept_of(
                rows, alignments.chapter_words(clips, words)
            )
            report(
                f"Chapter {name}",
                f"{share:.1%} kept in {len(said)} clips; WER {corpora.wer(said, written):.2f}; {cut} words cut",
            )
            references, texts = references | said, texts | written
            wrongly_kept += sum(row["keep"] for row in self.recipe(audio, self.books[other])[1])
        report("All chapters", f"WER {corpora.wer(references, texts):.2f}")
        report("Each against another book", f"{wrongly_kept} clips kept")

    def long_text(self) -> Path:
        """The books, among as many copies with their words shuffled as make 5 MB."""
        text, draw = "\n\n".join(book.read_text() for book in self.books.values()), random.Random(0)
        words = text.split()
        filler = " ".join(draw.choices(words, k=len(words) * (TEXT_BYTES // len(text))))
        (path := self.scratch / "long.txt").write_text(
            filler[: len(filler) // 2] + text + filler[len(filler) // 2 :]
        )
        return path

    def matching(self) -> None:
        """Ten hours of made-up words: the books at 160 words a minute, with one in twelve misheard."""
        draw, step = random.Random(0), 60 / 160
        typed = " ".join(book.read_text() for book in self.books.values()).split()[
            : int(36_000 / step)
        ]
        words = [
            {
                "tstart": n * step,
                "tend": (n + 1) * step - 0.2 * word.endswith((".", ",")),
                "word": word if draw.random() > 1 / 12 else draw.choice(typed),
            }
            for n, word in enumerate(typed)
        ]
        pyarrow.parquet.write_table(
            pyarrow.table({"words": [words]}), heard := self.scratch / "heard.parquet"
        )
        book = self.long_text()
        clips = f"SELECT unnest(match_text(words, (SELECT text FROM read_text('{book}')), words)) AS clip FROM '{heard}'"
        run, rows = self.sql(
            f"SELECT sum(clip.tend - clip.tstart) / 3600 AS hours FROM ({clips}) WHERE clip.text IS NOT NULL"
        )
        size, hours = book.stat().st_size / 1e6, rows[0]["hours"]
        report(
            f"`match_text` alone, 10 h against {size:.1f} MB",
            f"{run.seconds:.1f} s and {run.peak_megabytes:.0f} MB; {hours:.2f} h matched",
        )

    def hours(self) -> None:
        clips, book = (
            [clip for chapter in self.chapters.values() for clip in chapter],
            self.long_text(),
        )
        seconds = sum(soundfile.info(clip).duration for clip in clips)
        for hours in self.given.hours:
            count = round(len(clips) * hours * 3600 / seconds)
            alignments.join(
                itertools.islice(itertools.cycle(clips), count), audio := self.scratch / "long.flac"
            )
            run, rows = self.recipe(audio, book, "--memory", "2G", *self.given.flags.split())
            length = soundfile.info(audio).duration
            kept = sum(row["tend"] - row["tstart"] for row in rows if row["keep"]) / length
            figures = f"{run.seconds:.0f} s, {length / run.seconds:.1f}× real time, {run.peak_megabytes:,.0f} MB; {kept:.0%} kept"
            report(f"One recording of {hours} h, with `--memory 2G`", figures)


def report(measure: str, result: str) -> None:
    print(f"| {measure} | {result} |", flush=True)


def main() -> None:
    parts = ["clips", "scores", "chapters_and_books", "matching", "hours"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earrow", type=Path)
    parser.add_argument("librispeech", type=Path)
    parser.add_argument(
        "books", type=Path, help="a folder of books, each named for a chapter that reads from it"
    )
    parser.add_argument("word_times", type=Path, help="a table of key, word, tstart and tend")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--every", type=int, default=1, help="take every nth clip for the scores")
    parser.add_argument("--hours", nargs="+", type=float, default=[1, 10])
    parser.add_argument("--flags", default="", help="more flags for the long recordings")
    given = parser.parse_args()

    for model in ("base", MODEL):
        measure.run(given.earrow, "setup", "--device", "cpu", "--model", model)
    print(f"One run each, on {measure.processor()}\n\n| Measure | Result |\n|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(given, Path(scratch))
        for part in given.only:
            getattr(benchmark, part)()


if __name__ == "__main__":
    main()
