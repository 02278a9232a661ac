"""Small corpora in the layouts of public ones, unpacked and in each kind of archive that Python writes."""

import io
import json
import tarfile
import zipfile

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import soundfile

from conftest import earrow, sql
from places import Place


def wav(seconds):
    output = io.BytesIO()
    tone = 0.3 * np.sin(np.arange(int(16000 * seconds)) * 0.1 * seconds)
    soundfile.write(output, tone, 16000, format="WAV")
    return output.getvalue()


def flac(seconds):
    output = io.BytesIO()
    soundfile.write(output, *soundfile.read(io.BytesIO(wav(seconds))), format="FLAC")
    return output.getvalue()


def as_bytes(content):
    return content.encode() if isinstance(content, str) else content


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(as_bytes(content))
    return folder


def pack(files, kind):
    output = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        return output.getvalue()
    compression = kind.removeprefix("tar").strip(".")
    with tarfile.open(fileobj=output, mode=f"w:{compression.replace('zst', '')}") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(as_bytes(content))
            archive.addfile(member, io.BytesIO(as_bytes(content)))
    if compression == "zst":
        return pyarrow.compress(output.getvalue(), "zstd", asbytes=True)
    return output.getvalue()


def read(path, columns="text"):
    query = f"SELECT duration(audio), {columns} FROM read_audio('{path}') ORDER BY 1"
    return [tuple(row.values()) for row in sql(query)]


A, B = "It rains today.", "So it does."
# In each, a second of audio says A, and two seconds say B. The speaker follows the files, where there is one.
CORPORA = {
    "librispeech": (
        {
            "LibriSpeech/dev-clean/19/198/19-198-0000.flac": flac(1),
            "LibriSpeech/dev-clean/19/198/19-198-0001.flac": flac(2),
            "LibriSpeech/dev-clean/19/198/19-198.trans.txt": f"19-198-0000 {A}\n19-198-0001 {B}\n",
        },
        "19",
    ),
    "mls": (
        {
            "mls_polish/test/audio/77/5/77_5_000000.flac": flac(1),
            "mls_polish/test/audio/77/5/77_5_000001.flac": flac(2),
            "mls_polish/test/transcripts.txt": f"77_5_000000\t{A}\n77_5_000001\t{B}\n",
        },
        "77",
    ),
    "vctk": (
        {
            "txt/p225/p225_001.txt": A + "\n",
            "txt/p225/p225_002.txt": B + "\n",
            "wav48_silence_trimmed/p225/p225_001_mic1.flac": flac(1),
            "wav48_silence_trimmed/p225/p225_002_mic1.flac": flac(2),
        },
        "p225",
    ),
    "timit": (
        {
            "TIMIT/TRAIN/DR1/FCJF0/SA1.WAV": wav(1),
            "TIMIT/TRAIN/DR1/FCJF0/SA1.TXT": f"0 16000 {A}\n",
            "TIMIT/TRAIN/DR1/FCJF0/SA1.PHN": "0 16000 h#\n",
            "TIMIT/TRAIN/DR1/FCJF0/SA2.WAV": wav(2),
            "TIMIT/TRAIN/DR1/FCJF0/SA2.TXT": f"0 32000 {B}\n",
            "TIMIT/TRAIN/DR1/FCJF0/SA2.PHN": "0 32000 h#\n",
        },
        "FCJF0",
    ),
    "tedlium": (
        {
            "test/sph/Talk.wav": wav(4),
            "test/stm/Talk.stm": f"Talk 1 host 0.5 1.5 <o,f0,male> {A}\nTalk 1 host 2 4 <o,f0,male> {B}\n",
        },
        "host",
    ),
    "aishell": (
        {
            "data_aishell/transcript/aishell_transcript_v0.8.txt": f"BAC009S0002W0122 {A}\nBAC009S0002W0123 {B}\n",
            "data_aishell/wav/S0002.tar.gz": pack(
                {
                    "train/S0002/BAC009S0002W0122.wav": wav(1),
                    "train/S0002/BAC009S0002W0123.wav": wav(2),
                },
                "tar.gz",
            ),
        },
        "S0002",
    ),
    "voxpopuli": (
        {
            "raw_audios/original/2019/20190101-0900-PLENARY_original.ogg": flac(4),
            "annotations/asr_en.tsv": "id_|session_id|speaker_id|original_text|start_time|end_time\n"
            f"a|20190101-0900-PLENARY|s1|{A}|0.5|1.5\nb|20190101-0900-PLENARY|s1|{B}|2|4\n",
        },
        "s1",
    ),
    "wenetspeech": (
        {
            "audio/talk.wav": wav(4),
            "WenetSpeech.json": json.dumps(
                {
                    "audios": [
                        {
                            "path": "audio/talk.wav",
                            "segments": [
                                {
                                    "sid": "a",
                                    "begin_time": 0.5,
                                    "end_time": 1.5,
                                    "text": A,
                                    "speaker": "s1",
                                },
                                {
                                    "sid": "b",
                                    "begin_time": 2,
                                    "end_time": 4,
                                    "text": B,
                                    "speaker": "s1",
                                },
                            ],
                        }
                    ]
                }
            ),
        },
        "s1",
    ),
    "speechbrain": (
        {
            "talk.wav": wav(4),
            "train.csv": "ID,duration,wav,start,stop,spk_id,wrd\n"
            f"a,1,talk.wav,8000,24000,s1,{A}\nb,2,talk.wav,32000,64000,s1,{B}\n",
        },
        "s1",
    ),
    "tarred nemo": (
        {
            "audio_0.tar": pack({"talk.wav": wav(4)}, "tar"),
            "tarred_audio_manifest.json": "\n".join(
                json.dumps(
                    {
                        "audio_filepath": path,
                        "offset": offset,
                        "duration": seconds,
                        "text": text,
                        "speaker": "s1",
                    }
                )
                for path, offset, seconds, text in [
                    ("talk.wav", 0.5, 1, A),
                    ("talk-sub1.wav", 2, 2, B),
                ]
            ),
        },
        "s1",
    ),
    "piper": (
        {"metadata.csv": f"a|s1|{A}\nb|s1|{B}\n", "wav/a.wav": wav(1), "wav/b.wav": wav(2)},
        "s1",
    ),
    "kaldi": (
        {
            "wav.scp": "a a.wav\nb b.wav\n",
            "text": f"a {A}\nb {B}\n",
            "utt2spk": "a s1\nb s1\n",
            "a.wav": wav(1),
            "b.wav": wav(2),
        },
        "s1",
    ),
    "emilia": (
        {
            "a.json": json.dumps({"text": A, "speaker": "s1"}),
            "a.wav": wav(1),
            "b.json": json.dumps({"text": B, "speaker": "s1"}),
            "b.wav": wav(2),
        },
        "s1",
    ),
    "audiofolder": (
        {
            "metadata.csv": f"file_name,sentence,speaker_id\na.wav,{A},s1\nb.wav,{B},s1\n",
            "a.wav": wav(1),
            "b.wav": wav(2),
        },
        "s1",
    ),
}


@pytest.mark.parametrize("name", CORPORA)
def test_a_corpus_reads_the_same_unpacked_and_in_any_archive(name, tmp_path):
    files, speaker = CORPORA[name]
    expected = [(1, A, speaker), (2, B, speaker)]
    assert read(write(tmp_path / "in", files), "text, speaker") == expected
    for kind in ("tar", "tar.gz", "tar.bz2", "tar.xz", "tar.zst", "zip"):
        folder = write(tmp_path / kind.replace(".", "_"), {f"c.{kind}": pack(files, kind)})
        assert read(folder / f"c.{kind}", "text, speaker") == expected, kind


def row(path, text):
    return f"file_name,text\n{path},{text}\n"


LOOKALIKES = {
    "two splits": {
        "train/1.wav": wav(1),
        "test/1.wav": wav(2),
        "train.txt": f"1 {A}\n",
        "test.txt": f"1 {B}\n",
    },
    "two folders": {
        "north/1.wav": wav(1),
        "south/1.wav": wav(2),
        "north.txt": f"1 {A}\n",
        "south.txt": f"1 {B}\n",
    },
    "two tars": {
        "train.tar": pack({"1.wav": wav(1)}, "tar"),
        "test.tar": pack({"1.wav": wav(2)}, "tar"),
        "train.csv": row("train/1.wav", A),
        "test.csv": row("test/1.wav", B),
    },
    "tars named like documents": {
        "updated-000.tar": pack({"a.wav": wav(1), "a.txt": A}, "tar"),
        "lm/b.tar": pack({"b.wav": wav(2), "b.txt": B}, "tar"),
    },
    "lists of words": {
        "wav/a.wav": wav(1),
        "wav/b.wav": wav(2),
        "ctm/1.ctm": "a 1 0 0.3 It\na 1 0.3 0.3 rains\na 1 0.6 0.3 today.\n",
        "ctm/2.ctm": "b 1 0 0.3 So\nb 1 0.3 0.3 it\nb 1 0.6 0.3 does.\n",
    },
    "a list for each speaker": {
        "wav/s1/a.wav": wav(1),
        "wav/s2/a.wav": wav(2),
        "lists/s1.txt": f"a {A}\n",
        "lists/s2.txt": f"a {B}\n",
    },
    "lists that are numbered as the folders are": {
        "wav/1/a.wav": wav(1),
        "wav/2/b.wav": wav(2),
        "lists/1.txt": f"b {B}\n",
        "lists/2.txt": f"a {A}\n",
    },
    "notes": {
        "a.wav": wav(1),
        "b.wav": wav(2),
        "notes.txt": "a clip to record again\n",
        "transcripts.txt": f"a {A}\nb {B}\n",
    },
    "a backup": {
        "a.wav": wav(1),
        "a.txt": A,
        "b.wav": wav(2),
        "b.txt": B,
        "backup/all.zip": pack({"a.wav": wav(1), "b.wav": wav(2)}, "zip"),
    },
}


@pytest.mark.parametrize("name", LOOKALIKES)
def test_each_clip_is_read_once_with_its_own_text(name, tmp_path):
    assert read(write(tmp_path / "in", LOOKALIKES[name])) == [(1, A), (2, B)]


def test_fleurs_gives_its_language_and_split_with_its_audio_packed_or_not(tmp_path):
    table = {"en_us/test.tsv": f"7\t11.wav\t{A}\tit rains today\ti t\t16000\tMALE\n"}
    loose = {"en_us/audio/test/11.wav": wav(1)}
    packed = {"en_us/audio/test.tar.gz": pack({"test/11.wav": wav(1)}, "tar.gz")}
    for name, audio in [("loose", loose), ("packed", packed)]:
        folder = write(tmp_path / name, table | audio)
        assert read(folder, "text, language, split") == [(1, A, "en", "test")]


def test_a_field_that_only_a_later_folders_manifest_has_is_a_column(tmp_path):
    files = {
        "data/sph/a.wav": wav(1),
        "data/stm/a.stm": f"a 1 host 0 1 {A}\n",
        "legacy/test/sph/b.wav": wav(2),
        "legacy/test/stm/b.stm": f"b 1 host 0 2 {B}\n",
    }
    assert read(write(tmp_path / "in", files), "split") == [(1, None), (2, "test")]


def test_one_member_of_a_zip_on_a_store_is_fetched_alone(store, tmp_path):
    noise = np.random.default_rng(0)
    files = {f"{n:02}.wav": wav(64)[:44] + noise.bytes(64 * 32000) for n in range(20)}
    archive = pack(files, "zip")
    Place("s3://bucket/zipped", "bucket/zipped", store.client, store.env).write({"c.zip": archive})
    before = store.sent
    query = "SELECT cardinality(samples(audio)) AS n FROM read_audio('s3://bucket/zipped/c.zip') WHERE key = '07'"
    assert sql(query, store.env) == [{"n": 64 * 16000}]
    # The member is a twentieth. The archive's start and its directory are read too.
    assert store.sent - before < len(archive) / 8


def test_transcribe_carries_the_corpuss_fields_into_its_rows_and_its_export(tmp_path):
    table = f"file_name,text,speaker_id,duration,split\na.wav,{A},s1,1,test\n"
    folder = write(tmp_path / "in", {"metadata.csv": table, "a.wav": wav(1)})
    job = tmp_path / "job"
    earrow("transcribe", folder, "-o", job, "--model", "tiny", "--vad", "none")
    rows = sql(f"SELECT src_text, speaker, src_duration, split FROM read_dataset('{job}')")
    assert rows == [{"src_text": A, "speaker": "s1", "src_duration": 1, "split": "test"}]
    earrow("export", job, "-o", tmp_path / "hub", "--format", "hf", "--all")
    (written,) = (tmp_path / "hub/data").iterdir()
    assert written.name.startswith("test-")


@pytest.mark.parametrize(
    ("times", "seconds"),
    [("8000.0;24000.0", 1), ("0,5;1,5", 1), ("8.000;24.000", None), ("8 000;24 000", None)],
)
def test_speechbrains_times_are_read_as_a_spreadsheet_saves_them_or_refused(
    times, seconds, tmp_path
):
    table = f"ID;duration;wav;start;stop;wrd\na;1;talk.wav;{times};{A}\n"
    assert read(write(tmp_path / "in", {"train.csv": table, "talk.wav": wav(4)})) == [(seconds, A)]


def test_a_list_of_one_split_says_nothing_of_another(tmp_path):
    files = {"train/1.wav": wav(1), "test/1.wav": wav(2), "test.txt": f"1 {B}\n"}
    assert read(write(tmp_path / "in", files)) == [(1, None), (2, B)]


def test_a_transcript_that_starts_with_a_clips_name_is_no_list(tmp_path):
    texts = {"txt/1.txt": "2 dogs ran over there", "txt/2.txt": "a cat sat on it"}
    folder = write(tmp_path / "in", texts | {"wav/1.wav": wav(1), "wav/2.wav": wav(2)})
    assert read(folder) == [(1, texts["txt/1.txt"]), (2, texts["txt/2.txt"])]


def test_a_repeated_row_does_not_make_ready_cut_clips_be_cut_again(tmp_path):
    table = f"file_name,start,end,text\na.wav,0.5,1.5,{A}\nb.wav,1,3,{B}\nb.wav,1,3,{B}\n"
    files = {"metadata.csv": table, "a.wav": wav(1), "b.wav": wav(2)}
    assert set(read(write(tmp_path / "in", files))) == {(1, A), (2, B)}


def test_samples_in_a_table_count_for_more_than_the_path_they_came_from(tmp_path):
    columns = {"path": ["gone.wav"], "speech": [[0.1] * 8000], "sampling_rate": [8000], "text": [A]}
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet") == [(1, A)]


def test_inspect_names_the_layout_the_rows_and_what_is_left_unread(tmp_path):
    folder = write(tmp_path / "in", CORPORA["kaldi"][0] | {"labels.xlsx": b"?"})
    said = earrow("inspect", folder).stdout.decode()
    assert all(part in said for part in ("kaldi", "speaker", A, "labels.xlsx")), said


def test_an_input_without_recordings_is_an_error_that_says_what_is_there(tmp_path):
    folder = write(tmp_path / "in", {"corpus.7z": b"?"})
    done = earrow("sql", f"SELECT * FROM read_audio('{folder}')", status=None)
    assert done.returncode != 0 and b"corpus.7z" in done.stderr
