"""Reviewing a job's clips and auditing a corpus, in a browser."""

import io
import shutil
import wave

import numpy

import earrow
from conftest import SAMPLE, sample

FORMULA = '=1+1, "quoted"; é'


def test_edits_from_the_keyboard_survive_a_reload_and_correct_the_job(page, tmp_path):
    job, report = tmp_path / "job", tmp_path / "report.html"
    earrow.transcribe(SAMPLE, job, model="tiny", max_seconds=6)

    def rows():
        found = earrow.sql("SELECT * FROM read_dataset($job) ORDER BY avg_logprob", job=job)
        return found.to_arrow().to_pylist()

    before = rows()
    page.goto(earrow.report(job, report).as_uri())
    page.keyboard.press("ArrowDown")
    page.wait_for_function("() => document.querySelector('audio').currentTime > 0")
    page.keyboard.press("Enter")
    page.keyboard.press("Control+a")
    page.keyboard.type(FORMULA)
    for key in ("Enter", "k", "d", "d", "ArrowUp", "k"):
        page.keyboard.press(key)

    page.reload()
    assert page.locator("article p").first.inner_text() == FORMULA
    assert page.locator("article button").all_inner_texts()[:3] == ["Kept", "Dropped", "Kept"]
    with page.expect_download() as saved:
        page.click("#review button")
    saved.value.save_as(tmp_path / "fixes.csv")
    assert ",\"'=1+1" in (tmp_path / "fixes.csv").read_text()

    assert earrow.correct(job, tmp_path / "fixes.csv") == 2
    assert [(row["text"], row["keep"]) for row in rows()] == [
        (FORMULA, True),
        (before[1]["text"], False),
        *((row["text"], True) for row in before[2:]),
    ]
    page.goto(earrow.report(job, report).as_uri())
    assert page.locator("article p").first.inner_text() == before[2]["text"]
    assert page.inner_text("#review output") == "0 edited"


def wav(samples, rate):
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, rate, 0, "NONE", ""))
        writer.writeframes(samples.astype("<i2").tobytes())
    return file.getvalue()


def test_a_corpus_is_audited_with_no_job(page, tmp_path):
    right = sample("station.txt").decode()
    clips = {
        "train/wrong.flac": (sample("kitchen.flac"), "Cut the onions into small pieces.", "ann"),
        "train/copy.flac": (sample("station.flac"), right, "bob"),
        "test/first.flac": (sample("station.flac"), right, "bob"),
        "train/quiet.wav": (wav(numpy.zeros(8000), 8000), "Nothing.", "cy"),
        "train/loud.wav": (wav(32767 * numpy.sign(numpy.sin(range(8000))), 16000), "", "cy"),
        "train/broken.wav": (b"<html>", "Broken.", "cy"),
    }
    corpus, lines = tmp_path / "corpus", ["file_name,text,speaker,split"]
    for name, (audio, text, speaker) in clips.items():
        (corpus / name).parent.mkdir(parents=True, exist_ok=True)
        (corpus / name).write_bytes(audio)
        lines.append(f"{name},{text},{speaker},{name.split('/')[0]}")
    (corpus / "metadata.csv").write_text("\n".join(lines))
    report = earrow.report(corpus, tmp_path / "report.html", model="tiny", language="en")
    shutil.rmtree(corpus)
    page.goto(report.as_uri())

    def listed(name):
        return page.locator(f"#{name} td").all_inner_texts()

    assert listed("empty-texts") == listed("clipped") == ["train/loud"]
    assert listed("silent") == ["train/quiet"] and listed("unreadable")[0] == "train/broken"
    assert listed("rates")[:2] == ["8000", "1"]
    assert listed("duplicates") == ["train/copy", "train", "test/first", "test"]
    assert listed("shared-speakers") == ["bob", "test, train", "1"]
    worst = page.locator("article").first
    # A word beside others that the text lacks is marked too.
    assert worst.locator(".given mark").all_inner_texts() == ["onions", "pieces."]
    assert worst.locator(".heard mark").first.inner_text() == "apples"
    assert "kept" not in page.inner_text("body").lower()


def test_the_report_on_disagreements_shows_both_texts_and_calls_none_kept(page, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.flac").write_bytes(sample("station.flac"))
    (tmp_path / "in/a.txt").write_text("The last bus to the coast leaves from the old bridge.")
    for recipe in ("disagreements", "evaluate"):
        earrow.run(recipe, tmp_path / "in", tmp_path / recipe, params={"model": "tiny"})
        page.goto(earrow.report(tmp_path / recipe, tmp_path / "report.html").as_uri())
        assert "bus" in page.locator(".given mark").all_inner_texts()
        assert "train" in page.locator(".heard mark").all_inner_texts()
        assert "kept" not in page.inner_text("body").lower()
