"""The recipe `curate`, from raw audio to an export. Small Whispers stand in for Parakeet."""

import csv
import re
import shutil

import numpy as np
import pyarrow.parquet
import pytest
import soundfile
import soxr

import conditions
import labelled
from conftest import DATA, earrow, ffmpeg, sql

RATE = 16_000
MODELS = ["-p", "model=base", "-p", "second_model=tiny", "-p", "min_confidence=0.85"]
READ = {utterance.path.stem: utterance for utterance in labelled.librispeech(DATA / "librispeech")}
# Three sentences by each of two readers, and others of theirs.
HIS = ["1089-134691-0001", "1089-134691-0002", "1089-134691-0005"]
HERS = ["4446-2271-0001", "4446-2271-0003", "4446-2271-0004"]
HIS_TOO, HERS_TOO, ANOTHER = "1089-134691-0006", "4446-2271-0008", "7021-79759-0004"


def samples(key):
    return soundfile.read(READ[key].path)[0]


def curate(folder, job, *flags):
    earrow("run", "curate", folder, "-o", job, *MODELS, *flags)
    by_recording = {}
    for row in sql(f"SELECT * FROM read_dataset('{job}') ORDER BY src_key, i"):
        by_recording.setdefault(row["src_key"], []).append(row)
    return by_recording


def reasons(rows):
    return {row["reason"] for row in rows}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """The folder, the job, and the rows of each recording."""
    folder, job = tmp_path_factory.mktemp("in"), tmp_path_factory.mktemp("out")
    music, rate = soundfile.read(DATA / "nonspeech/strings.ogg", always_2d=True)
    music = soxr.resample(music[5 * rate : 15 * rate, 0], rate, RATE)
    german = soxr.resample(
        *soundfile.read(DATA / "multilingual/common_voice_de_20279970.mp3"), RATE
    )
    first, second = samples(ANOTHER)[: 8 * RATE], samples("5142-36586-0003")
    recordings = {
        "talk": np.concatenate([*map(samples, HIS), music, *map(samples, HERS)]),
        "him": samples(HIS_TOO),
        "her": samples(HERS_TOO),
        "clipped": np.clip(samples("1320-122612-0003") * 30, -1, 1),
        "crosstalk": conditions.mixed(first[: len(second)], second, 0),
        "telephone": conditions.telephone(samples("7021-79740-0008"), None),
        "languages": np.concatenate([samples("237-134493-0002"), german]),
        "silence": np.zeros(5 * RATE),
    }
    for name, sound in recordings.items():
        soundfile.write(folder / f"{name}.flac", sound, RATE)
    ffmpeg("-i", folder / "him.flac", "-b:a", "32k", folder / "a_copy.mp3")
    for path in (DATA / "nonspeech").iterdir():
        shutil.copyfile(path, folder / path.name)
    return folder, job, curate(folder, job)


def test_clips_have_one_speaker_whole_words_and_no_music(corpus):
    rows = [row for row in corpus[2]["talk"] if row["keep"]]
    starts = np.cumsum([0, *(len(samples(key)) / RATE for key in HIS), 10])
    starts = [
        *starts[:3],
        *(starts[4] + np.cumsum([0, *(len(samples(key)) / RATE for key in HERS)])),
    ]
    music = starts[3] - 10, starts[3]
    his, hers = (
        [row for row in rows if row["tend"] < music[0] + 0.5],
        [row for row in rows if row["tstart"] > music[1] - 0.5],
    )
    assert his and len(hers) >= 2 and len(his) + len(hers) == len(rows)
    assert [len({row["speaker"] for row in some}) for some in (his, hers, rows)] == [1, 1, 2]
    assert all(2 <= row["tend"] - row["tstart"] <= 30 for row in rows)
    assert all(" ".join(word["word"] for word in row["words"]) == row["text"] for row in rows)

    # The words' times are the Montreal Forced Aligner's.
    offsets = dict(zip(HIS + HERS, starts, strict=False))
    with (DATA / "word_times.csv").open() as file:
        words = [word for word in csv.DictReader(file) if word["key"] in offsets]
    edges = [row[edge] for row in corpus[2]["talk"] for edge in ("tstart", "tend")]
    assert len(words) > 5
    for word in words:
        start, end = (offsets[word["key"]] + float(word[edge]) for edge in ("tstart", "tend"))
        assert not any(start < edge < end for edge in edges), word


def test_each_fault_has_its_reason(corpus):
    _, job, rows = corpus
    assert reasons(rows["clipped"]) == {"clipping"} and "overlap" in reasons(rows["crosstalk"])
    assert reasons(rows["a_copy"]) == {"duplicate"} and rows["a_copy"][0]["duplicate_of"] == "him"
    assert None in reasons(rows["him"]) and reasons(rows["telephone"]) <= {None, "low_confidence"}
    for name in ("jazz", "strings", "trumpet", "whale", "silence", "crosstalk"):
        assert None not in reasons(rows.get(name, [])), name
    assert not any(
        "wasser" in row["text"].lower() and row["language"] != "de"
        for row in rows["languages"]
        if row["keep"]
    )
    assert all(row["keep"] == (row["reason"] is None) for own in rows.values() for row in own)
    assert sql(f"SELECT error FROM read_status('{job}') WHERE key = 'silence'") == [
        {"error": "no speech"}
    ]


def test_an_export_has_the_kept_clips_with_each_speaker_in_one_split(corpus, tmp_path):
    _, job, rows = corpus
    assert {rows["him"][0]["speaker"], rows["her"][0]["speaker"]} == {
        row["speaker"] for row in rows["talk"] if row["keep"]
    }
    earrow("export", job, "-o", tmp_path, "--format", "hf", "--split", "a=1,b=1,c=1")
    splits = [pyarrow.parquet.read_table(path) for path in (tmp_path / "data").iterdir()]
    kept = [row for own in rows.values() for row in own if row["keep"]]
    assert sorted(key for split in splits for key in split["key"].to_pylist()) == sorted(
        row["key"] for row in kept
    )
    assert sum(len(split["speaker"].unique()) for split in splits) == len(
        {row["speaker"] for row in kept}
    )
    assert "_signature" not in splits[0].column_names
    card = (tmp_path / "README.md").read_text()
    assert (
        f"| kept | {len(kept)} |" in card
        and "| clipping |" in card
        and "min_confidence = 0.85" in card
    )


def test_the_report_has_the_hours_of_each_reason_and_marks_words_in_doubt(corpus, tmp_path):
    _, job, rows = corpus
    earrow("report", job, "-o", tmp_path / "report.html")
    page, rows = (
        (tmp_path / "report.html").read_text(),
        [row for own in rows.values() for row in own],
    )
    table = page.split('id="outcomes"')[1].split("</table>")[0]
    shown = dict(re.findall(r'<th title="(\w+)">.*?(\d+) rows?<', table))
    outcomes = [row["reason"] or "kept" for row in rows]
    assert shown == {outcome: str(outcomes.count(outcome)) for outcome in outcomes}
    worst = min((row for row in rows if row["keep"]), key=lambda row: row["confidence"])
    first = page.split("Kept, but only just")[1].split("</article>")[0]
    assert worst["key"] in first
    assert first.count("<mark") == sum(word["probability"] < 0.8 for word in worst["words"]) > 0


def test_for_tts_a_narrow_band_and_noise_are_reasons(corpus, tmp_path):
    (folder := tmp_path / "in").mkdir()
    for name in ("telephone.flac", "him.flac"):
        shutil.copyfile(corpus[0] / name, folder / name)
    noisy = conditions.noise(samples(HERS_TOO), np.random.default_rng(0), snr=15)
    soundfile.write(folder / "noisy.flac", noisy, RATE)
    rows = curate(folder, tmp_path / "job", "-p", "target=tts")
    assert [reasons(rows[name]) for name in ("telephone", "noisy")] == [{"narrow_band"}, {"noise"}]
    assert None in reasons(rows["him"])


def test_the_corpus_text_is_the_label_only_where_it_is_what_was_said(tmp_path):
    (folder := tmp_path / "in").mkdir()
    right = READ[HIS[1]].text
    texts = {
        HIS[1]: right,
        HERS[0]: READ[HIS[0]].text,
        HIS_TOO: READ[HIS_TOO].text.replace(" THE ", " THE PURPLE ", 1),
    }
    assert "PURPLE" in texts[HIS_TOO]
    for key, text in texts.items():
        shutil.copyfile(READ[key].path, folder / f"{key}.flac")
        (folder / f"{key}.txt").write_text(text)
    rows = curate(folder, tmp_path / "job")
    assert " ".join(row["text"] for row in rows[HIS[1]]) == right
    assert all(row["model"] == "corpus" and row["keep"] for row in rows[HIS[1]])
    assert all(
        row["model"] != "corpus" and row["src_text"] == texts[HERS[0]] for row in rows[HERS[0]]
    )
    assert not any("PURPLE" in row["text"] for row in rows[HIS_TOO])


def test_neither_an_aside_nor_an_earlier_jobs_transcript_is_taken_for_a_label(tmp_path):
    (folder := tmp_path / "in").mkdir()
    shutil.copyfile(READ[HIS[0]].path, folder / "a.flac")
    (folder / "a.txt").write_text(READ[HIS[0]].text.replace(" HE ", " (IN THE RAIN) HE ", 1))
    assert not any("RAIN" in row["text"] for row in curate(folder, tmp_path / "job")["a"])
    (folder / "a.txt").unlink()
    earrow("transcribe", folder, "-o", tmp_path / "first")
    rows = curate(tmp_path / "first", tmp_path / "second")["a_000"]
    assert {row["model"] for row in rows} == {"openai/whisper-base"}


def test_of_a_copy_between_splits_the_one_in_train_goes(tmp_path):
    for split in ("train", "test"):
        (tmp_path / "in" / split).mkdir(parents=True)
    shutil.copyfile(READ[HIS_TOO].path, tmp_path / "in/train/a.flac")
    ffmpeg("-i", READ[HIS_TOO].path, "-b:a", "32k", tmp_path / "in/test/b.mp3")
    (tmp_path / "in/metadata.csv").write_text(
        "file_name,split\ntrain/a.flac,train\ntest/b.mp3,test\n"
    )
    rows = [row for own in curate(tmp_path / "in", tmp_path / "job").values() for row in own]
    assert {row["split"] for row in rows if row["reason"] == "duplicate"} == {"train"}
