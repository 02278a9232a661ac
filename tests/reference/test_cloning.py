"""Features for SpeechT5 against transformers and SpeechBrain, and a set of them in training."""

import os

import datasets
import numpy as np
import onnx
import pyarrow
import pyarrow.parquet
import pytest
import soundfile
import torch
import transformers
from speechbrain.lobes.features import Fbank
from speechbrain.processing.features import InputNormalization

import random_models
from conftest import DATA, earrow, sql
from random_models import CHAPTER

# Speech; MP3 with nothing in its top bands; and clips shorter than a frame.
CLIPS = f"""(VALUES (audio('{CHAPTER}/121-121726-0000.flac')),
    (audio('{DATA}/multilingual/common_voice_de_20279970.mp3')),
    (slice('{CHAPTER}/121-121726-0001.flac', 1, 1.03125))) AS clips(audio)"""


def computed(call, env=None):
    rows = sql(f"SELECT samples(audio, 16000) AS samples, {call} AS found FROM {CLIPS}", env)
    return [(np.float32(row["samples"]), np.float32(row["found"])) for row in rows]


@pytest.mark.parametrize("bands", [80, 128])
def test_whispers_features(bands):
    extractor = transformers.WhisperFeatureExtractor(feature_size=bands)
    for samples, found in computed(f"log_mel(audio, 'whisper', {{bands: {bands}}})"):
        expected = extractor(samples, sampling_rate=16_000).input_features[0]
        np.testing.assert_allclose(found, expected, atol=1e-3, rtol=0)


def test_speecht5s_features():
    extractor = transformers.SpeechT5FeatureExtractor()
    for samples, found in computed("log_mel(audio, 'speecht5')"):
        expected = extractor(audio_target=samples, sampling_rate=16_000).input_values[0]
        assert found.shape == (1 + len(samples) // 256, 80)
        np.testing.assert_allclose(found, expected, atol=1e-3, rtol=0)


def test_tokens_are_those_of_transformers(tmp_path):
    texts = [
        "Hello, world.",
        "  two   spaces\tand a\nline ",
        "in 1984 ÆØ too",
        "ﬁne café ａ",
        "7 8",
        "",
    ]
    pyarrow.parquet.write_table(pyarrow.table({"text": texts}), tmp_path / "texts.parquet")
    whisper = transformers.AutoTokenizer.from_pretrained("openai/whisper-tiny")
    for model, tokenizer in [
        (tmp_path, random_models.speecht5_tokenizer(tmp_path)),
        ("tiny", whisper),
    ]:
        rows = sql(f"SELECT tokenize(text, '{model}') AS ids FROM '{tmp_path}/texts.parquet'")
        assert [row["ids"] for row in rows] == [tokenizer(text).input_ids for text in texts]


@pytest.mark.parametrize("zipped", [True, False])
def test_x_vectors_are_speechbrains(tmp_path, env, zipped):
    model = random_models.x_vector(tmp_path, _use_new_zipfile_serialization=zipped)
    vectors = []
    for samples, found in computed(f"speaker_embedding(audio, {{model: '{tmp_path}'}})", env):
        with torch.no_grad():
            features = Fbank(n_mels=24)(torch.tensor(samples)[None])
            features = InputNormalization(norm_type="sentence", std_norm=False)(
                features, torch.ones(1)
            )
            expected = torch.nn.functional.normalize(model(features).flatten(), dim=0).numpy()
        assert found.shape == (512,) and found @ expected > 0.99999
        vectors.append(found)
    # So that cosine is no accident of all vectors' being alike.
    assert vectors[0] @ vectors[1] < 0.999

    query = f"SELECT speaker_embedding(slice(audio, 0, 0.02), {{model: '{tmp_path}'}}) FROM {CLIPS}"
    assert (
        b"too short: it has 20 ms, and the model needs 30" in earrow("sql", query, env=env).stderr
    )


def test_nothing_in_a_pickle_is_run(tmp_path, env):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    weights = random_models.x_vector(tmp_path).state_dict()
    torch.save(weights | {"extra": Maker()}, tmp_path / "embedding_model.ckpt")
    earrow("setup", "--model", tmp_path, env=env)
    assert not (tmp_path / "made").exists()

    whole = (tmp_path / "embedding_model.ckpt").read_bytes()
    (tmp_path / "embedding_model.ckpt").write_bytes(whole[: len(whole) // 2])
    assert b"is damaged" in earrow("setup", "--model", tmp_path, status=1, env=env).stderr


@pytest.mark.parametrize("shape", ["n", "1, n", "1, 1, n"])
def test_a_users_graph_gets_the_waveform(tmp_path, shape):
    graph = f"""<ir_version: 9, opset_import: ["" : 20]> voices (float[{shape}] x) => (float[2] y) {{
        flat = Constant <value_ints = [-1]> ()
        row = Reshape(x, flat)
        top = ReduceMax(row)
        bottom = ReduceMin(row)
        y = Concat <axis = 0> (top, bottom)
    }}"""
    onnx.save(onnx.parser.parse_model(graph), tmp_path / "voices.onnx")
    for samples, found in computed(
        f"speaker_embedding(audio, {{model: '{tmp_path}/voices.onnx'}})"
    ):
        ends = np.array([samples.max(), samples.min()])
        np.testing.assert_allclose(found, ends / np.linalg.norm(ends), atol=1e-6)


def test_an_export_goes_through_a_training_step(tmp_path, env):
    tokenizer = random_models.speecht5_tokenizer(tmp_path)
    random_models.x_vector(tmp_path)
    speech = soundfile.read(CHAPTER / "121-121726-0000.flac")[0]
    # Two windows of speech, one of silence, and a tail that the models cannot take.
    soundfile.write(tmp_path / "voice.wav", np.pad(speech, (0, 240_100 - len(speech))), 16_000)
    models = ["model=facebook/wav2vec2-base-960h", f"tokenizer={tmp_path}", f"speaker={tmp_path}"]
    flags = [flag for model in models for flag in ("-p", model)]
    earrow("run", "cloning", tmp_path / "voice.wav", "-o", tmp_path / "job", *flags, env=env)
    earrow("export", tmp_path / "job", "-o", tmp_path / "hub", "--format", "hf")

    rows = datasets.load_dataset(str(tmp_path / "hub"), split="train", cache_dir=tmp_path / "cache")
    rows = rows.remove_columns("audio")[:]
    assert (rows["tstart"], rows["tend"]) == ([0, 5], [5, 10])
    assert rows["text"][0].startswith("also a popular")
    assert rows["input_ids"] == [tokenizer(text).input_ids for text in rows["text"]]

    sizes = {"hidden_size": 32, "encoder_layers": 1, "decoder_layers": 1}
    sizes |= {
        "encoder_attention_heads": 2,
        "decoder_attention_heads": 2,
        "use_guided_attention_loss": False,
    }
    model = transformers.SpeechT5ForTextToSpeech(
        transformers.SpeechT5Config(vocab_size=len(tokenizer), **sizes)
    )
    batch = tokenizer.pad({"input_ids": rows["input_ids"]}, return_tensors="pt")
    # The decoder gives two frames at a time.
    labels = torch.tensor(rows["labels"])[:, :312]
    loss = model(
        **batch, labels=labels, speaker_embeddings=torch.tensor(rows["speaker_embeddings"])
    ).loss
    before = model.speech_decoder_postnet.feat_out.weight.clone()
    loss.backward()
    torch.optim.SGD(model.parameters(), lr=0.1).step()
    assert loss.isfinite() and not model.speech_decoder_postnet.feat_out.weight.equal(before)

    earrow(
        "run",
        "cloning",
        tmp_path / "voice.wav",
        "-o",
        tmp_path / "vad",
        *flags,
        "-p",
        "vad=true",
        env=env,
    )
    chunks = sql(f"SELECT tstart, tend FROM read_dataset('{tmp_path}/vad')")
    assert len(chunks) >= 2 and all(
        0 < c["tend"] - c["tstart"] <= 5 and c["tend"] < 9 for c in chunks
    )
