"""Normalisers against Whisper's, and error rates against jiwer."""

import random
import re

import jiwer
import pyarrow
import pyarrow.parquet
import pytest
from whisper.normalizers import BasicTextNormalizer, EnglishTextNormalizer

from conftest import DATA, sql

WORDS = """zero oh o one two three six eight nine eleven twelve nineteen twenty sixty ninety hundred thousand
million first second eighth twelfth sixes twenties fortieth hundreds millionth and point double triple minus
plus dollars cents pounds percent per cent 7 20 3.5 $4 1,000 21st 1960s 5% road Mr. won't she's I'd been
(aside) [noise] um colour Café Æon well-known . , !"""


def table(tmp_path, **columns):
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "texts.parquet")
    return f"'{tmp_path}/texts.parquet'"


def sentences():
    chapters = sorted((DATA / "librispeech").rglob("*.trans.txt"))
    lines = [line.split(" ", 1)[1] for path in chapters for line in path.read_text().splitlines()]
    return (
        lines + (DATA / "layouts/ljspeech/metadata.csv").read_text().replace("|", " ").splitlines()
    )


def test_english_is_whispers_on_real_sentences_and_on_jumbles(tmp_path):
    draw, words = random.Random(0), [*WORDS.split(), "and a half"]
    texts = sentences() + [
        " ".join(["so", *draw.sample(words, k=draw.randint(1, 6))]) for _ in range(5000)
    ]
    rows = sql(
        f"SELECT text, normalize_text(text, 'english') AS found FROM {table(tmp_path, text=texts)}"
    )
    # Whisper's slips on zeros: "£0 6" is six cents to it, and "zero hundred oh" has one digit.
    slip = re.compile(r"[$£]0|\b(o|oh|zero) (hundred|thousand|million)")
    rows = [row for row in rows if not slip.search(row["text"] + row["found"])]
    normalise = EnglishTextNormalizer()
    expected = [normalise(row["text"]).strip() for row in rows]
    assert [
        (row, right) for row, right in zip(rows, expected, strict=True) if row["found"] != right
    ] == []


def test_basic_is_whispers_but_keeps_the_vowels_that_are_marks(tmp_path):
    texts = sentences() + [
        path.read_text()
        for path in (DATA / "multilingual").glob("*.txt")
        if "_ar_" not in path.name
    ]
    for row in sql(
        f"SELECT text, normalize_text(text) AS found FROM {table(tmp_path, text=texts)}"
    ):
        assert row["found"] == BasicTextNormalizer()(row["text"]).strip()
    assert sql("SELECT normalize_text('नमस्ते, दुनिया!') AS t") == [{"t": "नमस्ते दुनिया"}]


def test_error_rates_are_jiwers(tmp_path):
    draw, said = random.Random(0), sentences()
    heard = [
        " ".join(draw.choice([word] * 6 + ["", "é", f"{word} a"]) for word in text.split())
        for text in said
    ]
    source = table(tmp_path, said=said, heard=heard)
    for row in sql(f"SELECT *, wer(said, heard) AS wer, cer(said, heard) AS cer FROM {source}"):
        assert row["wer"] == pytest.approx(jiwer.wer(row["said"], row["heard"]))
        assert row["cer"] == pytest.approx(jiwer.cer(row["said"], row["heard"]))
    pooled = sql(
        f"SELECT corpus_wer(said, heard) AS wer, corpus_cer(said, heard) AS cer FROM {source}"
    )
    assert pooled == [pytest.approx({"wer": jiwer.wer(said, heard), "cer": jiwer.cer(said, heard)})]
