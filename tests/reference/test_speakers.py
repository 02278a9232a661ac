"""Diarization and speaker embeddings, against true turns, pyannote.metrics, Resemblyzer and Kaldi's filter bank."""

import itertools
import random
import shutil

import numpy as np
import onnx
import pyarrow
import pyarrow.parquet
import pytest
import soundfile
import torch
import torchaudio
from praatio import textgrid

import conversations
import random_models
from conftest import DATA, earrow, sql
from speaker_scores import error_rate, pairwise, read_rttm

LIBRISPEECH = DATA / "librispeech/test-clean"
CLIP = LIBRISPEECH / "121/121726/121-121726-0001.flac"


def diarized(source, options="", env=None):
    call = f"diarize(audio, {{{options}}})" if options else "diarize(audio)"
    rows = sql(f"SELECT key, {call} AS turns FROM read_audio('{source}')", env)
    return {row["key"]: [tuple(turn.values()) for turn in row["turns"]] for row in rows}


def speakers(turns):
    return {speaker for *_, speaker in turns}


@pytest.fixture(scope="module")
def talks(tmp_path_factory):
    """A folder with conversations of 2 to 5 readers whom no threshold was chosen on, and their turns."""
    folder = tmp_path_factory.mktemp("talks") / "talks"
    return folder, conversations.write(conversations.readers(LIBRISPEECH)[1], 4, folder)


def test_conversations_get_their_speakers_and_turns(talks):
    folder, right = talks
    found = diarized(folder)
    assert error_rate(right, found, collar=0.25) < 0.08
    for key, turns in found.items():
        assert turns == sorted(turns, key=lambda turn: turn[0]) and turns[0][2] == "SPEAKER_00"
        assert len(speakers(turns)) == len(speakers(right[key]))


def test_meetings_are_level_with_python():
    # benches/peer_speakers.py, at its best threshold, gets 25.9%. One piece that another
    # processor rounds to another speaker moves these four minutes by over a point.
    assert error_rate(read_rttm(DATA / "meetings/turns.rttm"), diarized(DATA / "meetings")) < 0.275


def test_the_kernels_and_onnx_runtimes_operators_find_the_same_turns(talks):
    path = talks[0] / "talk01.flac"
    assert error_rate(diarized(path, "precision: 'f32'"), diarized(path)) < 0.02


def test_the_number_of_speakers_can_be_bounded(talks):
    for options, count in ("max_speakers: 2", 2), ("min_speakers: 4", 4), ("max_speakers: 1", 1):
        assert len(speakers(diarized(talks[0] / "talk01.flac", options)["talk01"])) == count


def test_one_reader_is_one_speaker_and_silence_is_none(tmp_path):
    for chapter in LIBRISPEECH / "2830/3979", LIBRISPEECH / "237/134493":
        clips = [soundfile.read(path)[0] for path in sorted(chapter.glob("*.flac"))]
        soundfile.write(tmp_path / f"{chapter.name}.flac", np.concatenate(clips), 16_000)
    soundfile.write(tmp_path / "word.wav", soundfile.read(CLIP)[0][8000:13_600], 16_000)
    for name, count in ("silence", 400_000), ("click", 3), ("nothing", 0):
        soundfile.write(tmp_path / f"{name}.wav", np.zeros(count), 44_100)
    found = {key: len(speakers(turns)) for key, turns in diarized(tmp_path).items()}
    assert found == {"3979": 1, "134493": 1, "word": 1, "silence": 0, "click": 0, "nothing": 0}


def test_the_same_voice_has_one_id_in_one_pass_or_two(tmp_path):
    (corpus := tmp_path / "corpus").mkdir()
    for reader in conversations.readers(LIBRISPEECH)[1]:
        for path in sorted(reader.rglob("*.flac"))[:5]:
            shutil.copy(path, corpus)
    earrow("run", "speakers", corpus, "-o", tmp_path / "one")
    earrow("run", "voices", corpus, "-o", tmp_path / "voices")
    said = earrow("run", "speakers", tmp_path / "voices", "-o", tmp_path / "two").stderr
    assert b" 0 empty" in said

    one, two = (
        sql(f"SELECT * FROM read_dataset('{tmp_path}/{job}') ORDER BY seconds")
        for job in ("one", "two")
    )
    ids = {row["src_key"]: row["speaker"] for row in one}
    assert one == two and len(ids) == 40 and min(pairwise(ids)) >= 0.95


def test_strangers_stay_apart_with_one_key_or_in_one_recording(tmp_path):
    for folder, source in ("a", DATA / "meetings/trn08.flac"), ("b", CLIP):
        (tmp_path / folder).mkdir()
        shutil.copy(source, tmp_path / folder / "x.flac")
        # These columns are the corpus's own, and say nothing of voices.
        (tmp_path / folder / "metadata.csv").write_text(
            "file_name,turns,embedding,seconds\nx.flac,2,none,few\n"
        )
    flags = ["-p", "threshold=0.7"]
    earrow("run", "speakers", tmp_path / "a", tmp_path / "b", "-o", tmp_path / "ids", *flags)
    earrow("run", "speakers", tmp_path / "ids", "-o", tmp_path / "again", *flags)
    rows, again = (
        sql(f"SELECT * FROM read_dataset('{tmp_path}/{job}') ORDER BY key")
        for job in ("ids", "again")
    )
    meeting = [
        row["speaker"] for row in rows if "/a" in row["shard"].removeprefix(tmp_path.as_uri())
    ]
    assert len(set(meeting)) == len(meeting) > 1
    assert len({row["key"] for row in rows}) == len(meeting) + 1 and again == rows


def test_a_transcripts_rows_words_and_subtitles_have_speakers(talks, tmp_path):
    (folder, right), job = talks, tmp_path / "job"
    flags = ["--diarize", "--model", "tiny", "--timestamps", "words"]
    earrow("transcribe", folder / "talk00.flac", folder / "talk01.flac", "-o", job, *flags)
    rows = sql(f"SELECT * FROM read_dataset('{job}') ORDER BY key")
    assert len({row["speaker"] for row in rows}) == 2 + 3
    names = {}
    for row in rows:
        seconds = {}
        for start, end, who in right[row["src_key"]]:
            seconds[who] = seconds.get(who, 0) + max(
                0, min(end, row["tend"]) - max(start, row["tstart"])
            )
        main = max(seconds, key=seconds.get)
        assert names.setdefault(row["speaker"], main) == main
        assert sum(seconds.values()) - seconds[main] < 1 and 0 <= row["overlap"] < 0.3
        assert {word["speaker"] for word in row["words"]} == {row["speaker"]}

    for suffix in "srt", "vtt", "textgrid":
        earrow("export", job, "-o", tmp_path / suffix, "--format", suffix)
    labels = [row["speaker"].split("_", 1)[1] for row in rows if row["src_key"] == "talk00"]
    tier = textgrid.openTextgrid(tmp_path / "textgrid/talk00.TextGrid", False).getTier("speaker")
    assert [entry.label for entry in tier.entries] == labels
    for label in "SPEAKER_00", "SPEAKER_01":
        assert f"\n[{label}] " in (tmp_path / "srt/talk00.srt").read_text()
        assert f"\n<v {label}>" in (tmp_path / "vtt/talk00.vtt").read_text()


def test_an_rttm_has_the_turns_of_any_source(tmp_path):
    (corpus := tmp_path / "corpus").mkdir()
    shutil.copy(DATA / "meetings/trn09.flac", corpus / "a talk.flac")
    turns = diarized(corpus)["a talk"]
    assert any(later[0] < earlier[1] for earlier, later in itertools.pairwise(turns))
    for recipe in "diarize", "voices":
        earrow("run", recipe, corpus, "-o", tmp_path / recipe)
    query = f"SELECT key, diarize(audio) AS turns FROM read_audio('{corpus}')"
    for n, source in enumerate([tmp_path / "diarize", tmp_path / "voices", query]):
        earrow("export", source, "-o", tmp_path / str(n), "--format", "rttm")
        assert error_rate({"a_talk": turns}, read_rttm(tmp_path / f"{n}/a talk.rttm")) < 0.001

    nobody = "SELECT 'a' AS key, 0 AS tstart, 1 AS tend, NULL AS speaker, 2 AS turns"
    said = earrow("export", nobody, "-o", tmp_path / "none", "--format", "rttm", status=1).stderr
    assert b"a turn of a has no speaker" in said


def test_single_speaker_clips_need_no_rttm(talks, tmp_path):
    folder, right = talks
    earrow(
        "run", "single_speaker", folder / "talk00.flac", "-o", tmp_path / "out", "-p", "model=tiny"
    )
    rows = sql(f"SELECT * FROM read_dataset('{tmp_path}/out')")
    assert {row["speaker"].split("_", 1)[1] for row in rows} == {"SPEAKER_00", "SPEAKER_01"}
    for row in rows:
        inside = [
            t for t in right["talk00"] if t[0] < row["tend"] - 0.3 and t[1] > row["tstart"] + 0.3
        ]
        assert len(speakers(inside)) == 1 and row["text"]


@pytest.mark.parametrize(
    ("speaker", "own", "together"),
    [("value || '_SPEAKER_00'", "value % 4", "src_speaker"), ("value % 4", "value", "speaker")],
)
def test_splits_follow_the_name_that_holds_for_the_whole_corpus(tmp_path, speaker, own, together):
    rows = f"SELECT value::TEXT AS key, {speaker} AS speaker, {own} AS src_speaker FROM range(80)"
    earrow("export", rows, "-o", tmp_path / "hub", "--format", "hf", "--split", "train=1,test=1")
    splits = [pyarrow.parquet.read_table(path) for path in tmp_path.glob("hub/data/*")]
    assert sorted(n for split in splits for n in set(split[together].to_pylist())) == [0, 1, 2, 3]


@pytest.mark.parametrize(("collar", "skip_overlap"), [(0, False), (0.5, False), (0.25, True)])
def test_der_is_that_of_pyannote_metrics(tmp_path, collar, skip_overlap):
    draw = random.Random(0)

    def turns(names):
        starts = [draw.uniform(0, 60) for _ in range(draw.randrange(1, 25))]
        return [(start, start + draw.uniform(0, 6), draw.choice(names)) for start in starts]

    real = list(read_rttm(DATA / "meetings/turns.rttm").values())
    pairs = [(turns("abcd"[: 1 + n % 4]), turns("xyzab"[: 1 + n % 5])) for n in range(40)]
    pairs += itertools.pairwise(real)
    fields = "tstart", "tend", "speaker"
    columns = [
        [[dict(zip(fields, t, strict=True)) for t in pair[n]] for pair in pairs] for n in (0, 1)
    ]
    pyarrow.parquet.write_table(pyarrow.table(columns, ["a", "b"]), tmp_path / "pairs.parquet")
    options = f"{{collar: {collar}, skip_overlap: {skip_overlap}}}"
    rows = sql(f"SELECT der(a, b, {options}) AS der FROM '{tmp_path}/pairs.parquet'")
    expected = [error_rate({"": a}, {"": b}, collar, skip_overlap) for a, b in pairs]
    assert [row["der"] for row in rows] == pytest.approx(expected, abs=1e-5)


def embedding(samples, model, tmp_path, env=None):
    soundfile.write(tmp_path / "clip.wav", samples, 16_000, "FLOAT")
    call = f"speaker_embedding('{tmp_path}/clip.wav', {{model: '{model}'}})"
    return sql(f"SELECT {call} AS found", env)[0]["found"]


def test_ge2e_is_resemblyzers(tmp_path, monkeypatch):
    # Its weights are in a format from before PyTorch 1.6.
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    import resemblyzer

    encoder, speech = resemblyzer.VoiceEncoder("cpu"), soundfile.read(CLIP, dtype="float32")[0]
    # The second window is kept from 31,520 samples on.
    for samples in speech, speech / 50, speech[8000:9000], speech[:31_519], speech[:31_520]:
        expected = encoder.embed_utterance(
            resemblyzer.normalize_volume(samples, -30, increase_only=True)
        )
        np.testing.assert_allclose(embedding(samples, "ge2e", tmp_path), expected, atol=1e-4)


def fbank_model(path, bands, body):
    graph = f"""<ir_version: 9, opset_import: ["": 17]>
        voices (float[B, T, {bands}] feats) => (float[B, N] embs) {{ {body} }}"""
    onnx.save(onnx.parser.parse_model(graph), path)
    return path


@pytest.mark.parametrize("bands", [80, 40])
def test_a_graph_gets_kaldis_filter_bank_as_wespeaker_makes_it(tmp_path, bands):
    model = fbank_model(tmp_path / "flat.onnx", bands, "embs = Flatten(feats)")
    samples = np.pad(soundfile.read(CLIP, dtype="float32")[0], (800, 0))
    expected = torchaudio.compliance.kaldi.fbank(
        torch.from_numpy(samples)[None] * 32768,
        num_mel_bins=bands,
        window_type="hamming",
        energy_floor=0,
    )
    expected = (expected - expected.mean(0)).numpy().ravel()
    found = np.array(embedding(samples, model, tmp_path)) * np.linalg.norm(expected)
    np.testing.assert_allclose(found, expected, atol=0.01)


def test_other_models_diarize_and_one_without_a_known_threshold_says_so(talks, tmp_path, env):
    body = "embs = ReduceL2 <axes = [1], keepdims = 0> (feats)"
    model, path = fbank_model(tmp_path / "spread.onnx", 80, body), talks[0] / "talk00.flac"
    random_models.x_vector(tmp_path)
    # These models tell nobody apart, so only the speech itself is compared.
    speech = {"talk00": [(start, end, "a") for start, end, _ in talks[1]["talk00"]]}
    for options in f"model: '{model}'", f"model: '{tmp_path}', threshold: 0.9":
        assert error_rate(speech, diarized(path, f"{options}, max_speakers: 1", env), 0.25) < 0.08
    said = earrow("sql", f"SELECT diarize('{path}', {{model: '{tmp_path}'}})", status=1).stderr
    assert b"needs a threshold" in said


def test_a_graph_in_a_repository_is_named_by_its_path(tmp_path):
    """The segmentation model stands in: it takes a waveform, and has seven classes for each of 589 frames."""
    name = "onnx-community/pyannote-segmentation-3.0/onnx/model.onnx"
    assert len(embedding(np.zeros(160_000), name, tmp_path)) == 589 * 7
