"""Subtitles, TextGrids and CTMs, read and written, against ffmpeg, praatio and Lhotse."""

import re

import lhotse
import pyarrow
import pyarrow.parquet
import pytest
from praatio import textgrid

from conftest import DATA, earrow, ffmpeg, sql

HOSTILE = r'1 <b>a</b> &amp; {\an8} "b" 00:00:01,000 --> 00:00:02,000 c\Nd'
LONG = (
    "The keeper climbed the tower every night, and he lit the lamp. Ships passed far out at sea, "
    "but none of them ever stopped at the island where he lived."
)


def cues(path, columns="tstart, tend, text"):
    return [tuple(row.values()) for row in sql(f"SELECT {columns} FROM read_subtitles('{path}')")]


def by_ffmpeg(path):
    """The cues that ffmpeg reads, as the times and the text of its own format, in which markup is between braces."""
    lines = ffmpeg("-i", path, "-f", "ass", "-").decode().splitlines()
    fields = (line.split(",", 9) for line in lines if line.startswith("Dialogue"))

    def seconds(clock):
        return sum(float(part) * 60**n for n, part in enumerate(reversed(clock.split(":"))))

    return [(seconds(row[1]), seconds(row[2]), row[9].replace(r"\N", " ")) for row in fields]


@pytest.mark.parametrize("suffix", ["srt", "vtt"])
def test_real_subtitles_are_read_as_ffmpeg_reads_them(suffix):
    path = DATA / f"subtitles/sonnet.{suffix}"
    assert cues(path) == [pytest.approx(cue, abs=0.006) for cue in by_ffmpeg(path)]
    assert set(cues(path, "key")) == {("sonnet",)}


@pytest.mark.parametrize("form", ["short_textgrid", "long_textgrid"])
def test_textgrids_are_read_as_praatio_writes_them_and_in_praats_utf16(form, tmp_path):
    grid, intervals = textgrid.Textgrid(), [(0.5, 1.25, 'say "é" = 3 [1]!'), (2, 3, "7")]
    grid.addTier(textgrid.IntervalTier("words", intervals, 0, 4))
    grid.addTier(textgrid.PointTier("bell", [(1, "ding")], 0, 4))
    grid.save(str(path := tmp_path / "a.TextGrid"), form, includeBlankSpaces=True)
    path.write_text(path.read_text(), "utf-16")
    expected = [*((*interval, "words") for interval in intervals), (1, 1, "ding", "bell")]
    assert cues(tmp_path, "tstart, tend, text, tier") == expected


@pytest.fixture
def export(tmp_path):
    """Writes rows of two recordings in a format. Each word takes 0.4 s."""

    def row(key, start, text):
        words = [
            {"tstart": start + 0.4 * n, "tend": start + 0.4 * (n + 1), "word": word}
            for n, word in enumerate(text.split())
        ]
        return {
            "src_key": key,
            "tstart": start,
            "tend": words[-1]["tend"],
            "text": text,
            "words": words,
        }

    rows = [
        row("../show/ep 1.0", 3700.0, "Good night."),
        row("odd", 1.0, HOSTILE),
        row("../show/ep 1.0", 1.0, LONG),
    ]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "rows.parquet")

    def write(kind, columns="*", status=0):
        query = f"SELECT {columns} FROM '{tmp_path}/rows.parquet'"
        done = earrow("export", query, "-o", tmp_path / "out", "--format", kind, status=status)
        return tmp_path / "out" if status == 0 else done.stderr.decode()

    return write


@pytest.mark.parametrize("columns", ["*", "* EXCLUDE (words)"])
@pytest.mark.parametrize("suffix", ["srt", "vtt"])
def test_subtitles_have_short_lines_and_their_text_stays_text(suffix, columns, export):
    folder = export(suffix, columns)
    path = folder / f"show/ep 1.0.{suffix}"
    found = by_ffmpeg(path)
    assert " ".join(text for _, _, text in found) == f"{LONG} Good night."
    assert found[0][0] == 1 and found[0][2].endswith("lamp.") and found[-1][:2] == (3700, 3700.8)
    assert max(map(len, path.read_text().splitlines())) <= 42
    assert " ".join(text for *_, text in cues(folder / f"odd.{suffix}")) == HOSTILE
    shown = " ".join(text for *_, text in by_ffmpeg(folder / f"odd.{suffix}"))
    assert "<b>a</b>" in shown.replace("\u2060", "") and not re.search(
        r"(?<!\\)\{\\(b1|an8)\}", shown
    )


def test_a_textgrid_has_a_tier_of_rows_and_one_of_words(export):
    grid = textgrid.openTextgrid(
        str(export("textgrid") / "odd.TextGrid"), False, reportingMode="error"
    )
    assert [tuple(entry) for entry in grid.getTier("text").entries] == [
        (1, pytest.approx(4.6), HOSTILE)
    ]
    assert [entry.label for entry in grid.getTier("words").entries] == HOSTILE.split()


def test_a_ctm_has_each_word_and_is_refused_without_their_times(export):
    assert "--timestamps words" in export("ctm", "* EXCLUDE (words)", status=1)
    whole = lhotse.SupervisionSegment("s", "odd", 0, 10, channel=1)
    (read,) = lhotse.SupervisionSet([whole]).with_alignment_from_ctm(export("ctm") / "odd.ctm")
    words = [(item.symbol, item.start, item.duration) for item in read.alignment["word"]]
    assert words == [
        (word, pytest.approx(1 + 0.4 * n), 0.4) for n, word in enumerate(HOSTILE.split())
    ]


def test_converted_subtitles_keep_their_files_and_languages_apart(tmp_path):
    names = ["a/x.srt", "b/x.srt", "a/talk.eng.forced.srt", "a/talk.zh-Hans-CN.srt"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"1\n00:00:01,000 --> 00:00:02,000\n{name}\n")
    query = f"SELECT * FROM read_subtitles(['{tmp_path}/a', '{tmp_path}/b'])"
    earrow("export", query, "-o", tmp_path / "out", "--format", "vtt")
    written = {path.name: cues(path, "text") for path in (tmp_path / "out").glob("*.vtt")}
    assert set(written) == {"x.vtt", "x-2.vtt", "talk.eng.vtt", "talk.zh-Hans-CN.vtt"}
    assert sorted(written.values()) == [[(name,)] for name in sorted(names)]
