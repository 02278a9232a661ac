"""Whisper's other shapes, as small random checkpoints, against transformers."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import safetensors.torch
import soundfile
import tokenizers
import torch
from huggingface_hub import hf_hub_download
from transformers import WhisperConfig, WhisperFeatureExtractor, WhisperForConditionalGeneration

from conftest import DATA, SAMPLE, earrow, graphs_of, sql

CLIP = DATA / "librispeech/test-clean/121/121726/121-121726-0000.flac"
SIZES = {
    "d_model": 64,
    "encoder_layers": 2,
    "decoder_layers": 2,
    "encoder_attention_heads": 4,
    "decoder_attention_heads": 4,
    "encoder_ffn_dim": 96,
    "decoder_ffn_dim": 160,
    "max_target_positions": 32,
}
DEEP_ENCODER = {"encoder_layers": 3, "decoder_layers": 1, "decoder_attention_heads": 2}


def tokenizer_for(family):
    """whisper-tiny's, renumbered: `.en` has one token of text fewer, and large-v3 one language more."""
    data = json.loads(Path(hf_hub_download("openai/whisper-tiny", "tokenizer.json")).read_text())
    vocabulary = {
        text: id for text, id in data["model"]["vocab"].items() if id < 50257 - (family == "en")
    }
    merges = [
        tuple(m.split(" ")) if isinstance(m, str) else tuple(m) for m in data["model"]["merges"]
    ]
    added = [token["content"] for token in data["added_tokens"]]
    if family == "v3":
        added.insert(added.index("<|translate|>"), "<|yue|>")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, merges))
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(added)
    return tokenizer


def save(folder, family="multilingual", dtype=torch.float32, shard="1GB", **sizes):
    """Gives the model, with the weights as they were rounded, and its tokenizer."""
    tokenizer = tokenizer_for(family)
    end, start = map(tokenizer.token_to_id, ["<|endoftext|>", "<|startoftranscript|>"])
    size = tokenizer.get_vocab_size()
    assert size == {"en": 51864, "multilingual": 51865, "v3": 51866}[family]
    ids = {"pad_token_id": end, "bos_token_id": end, "eos_token_id": end}
    ids |= {"decoder_start_token_id": start, "begin_suppress_tokens": [220, end]}
    torch.manual_seed(0)
    model = WhisperForConditionalGeneration(WhisperConfig(vocab_size=size, **ids, **SIZES | sizes))
    # Biases and norms start as zeros and ones, which would hide their being left out.
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    model.to(dtype).save_pretrained(folder, max_shard_size=shard)
    tokenizer.save(str(folder / "tokenizer.json"))
    return model.float().eval(), tokenizer


def logits_of(graphs, features, tokens):
    def run(name, inputs):
        session = onnxruntime.InferenceSession(graphs / name)
        return session.run(
            None, {i.name: x for i, x in zip(session.get_inputs(), inputs, strict=True)}
        )

    audio = run("encoder.onnx", [features])
    _, heads, _, width = audio[1].shape
    past = [np.zeros((1, heads, 0, width), audio[1].dtype)] * len(audio)
    positions = np.arange(len(tokens))
    return run("decoder.onnx", [np.array([tokens]), positions, positions, *audio, *past])[-1]


def heard(folder, env, options=""):
    options = f"model: '{folder}', precision: 'f32', language: 'en', fallback: false{options}"
    return sql(f"SELECT transcribe('{CLIP}', {{{options}}}) AS t", env)[0]["t"]


@pytest.mark.parametrize(
    "shape",
    [
        {"family": "v3", "num_mel_bins": 128},
        {"family": "en"},
        DEEP_ENCODER,
        {"dtype": torch.bfloat16},
        {"dtype": torch.float16},
        {"shard": "200KB"},
        {"tie_word_embeddings": False},
    ],
    ids=["128 bands", "en", "unequal depth", "bf16", "f16", "sharded", "own head"],
)
def test_a_checkpoint_gives_the_logits_and_text_of_transformers(shape, tmp_path, env):
    model, tokenizer = save(tmp_path, **shape)
    assert (len(list(tmp_path.glob("*.safetensors"))) > 1) == ("shard" in shape)
    extractor = WhisperFeatureExtractor(feature_size=model.config.num_mel_bins)
    features = extractor(
        soundfile.read(CLIP)[0], sampling_rate=16_000, return_tensors="pt"
    ).input_features

    task = [] if shape.get("family") == "en" else ["<|en|>", "<|transcribe|>"]
    tokens = [
        tokenizer.token_to_id(t) for t in ["<|startoftranscript|>", *task, "<|notimestamps|>"]
    ]
    prompt, logprob = len(tokens), 0.0
    with torch.inference_mode():
        encoded = model.get_encoder()(features)
        for step in range(16):
            logits = model(
                encoder_outputs=encoded, decoder_input_ids=torch.tensor([tokens])
            ).logits[0]
            scores = logits[-1].clone()
            scores[[220, model.config.eos_token_id] if step == 0 else []] = -torch.inf
            tokens.append(int(scores.argmax()))
            logprob += float(scores.log_softmax(0).max())

    for precision, tolerance in [("f32", 1e-3), ("f16", 0.1)]:
        graphs = graphs_of(tmp_path, precision, env)
        # The weights are external data, as they must be in a graph of over 2 GB.
        assert (
            (graphs / "decoder.onnx").stat().st_size
            < 1e5
            < (graphs / "decoder.weights").stat().st_size
        )
        found = logits_of(graphs, features.numpy(), tokens[:-1])
        np.testing.assert_allclose(found, logits.numpy(), atol=tolerance)

    row = heard(tmp_path, env)
    assert row["text"] == tokenizer.decode(tokens[prompt:]).strip() and row["truncated"]
    assert row["avg_logprob"] == pytest.approx(logprob / 17, abs=1e-3)


def test_int8_takes_widths_that_fill_no_tile(tmp_path, env):
    save(tmp_path, "v3", num_mel_bins=128, **DEEP_ENCODER | {"d_model": 72, "encoder_ffn_dim": 99})
    options = f"model: '{tmp_path}', language: 'en', timestamps: 'words', fallback: false"
    exact, rounded = (
        sql(f"SELECT transcribe('{CLIP}', {{{options}, precision: '{precision}'}}) AS t", env)[0][
            "t"
        ]
        for precision in ("f32", "int8")
    )
    for chance in ("no_speech_prob", "language_prob"):
        assert rounded[chance] == pytest.approx(exact[chance], rel=0.1)


@pytest.fixture
def tiny(tmp_path):
    """whisper-tiny in a folder, with both kinds of tokenizer."""
    names = ["config", "generation_config", "tokenizer", "vocab", "added_tokens"]
    for name in [*(f"{name}.json" for name in names), "merges.txt", "model.safetensors"]:
        shutil.copy(hf_hub_download("openai/whisper-tiny", name), tmp_path)
    return tmp_path


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_fine_tune_may_lack_the_fast_tokenizer_the_generation_config_and_the_prefix(tiny, env):
    (tiny / "tokenizer.json").unlink()
    (tiny / "generation_config.json").unlink()
    weights = safetensors.torch.load_file(tiny / "model.safetensors")
    weights = {name.removeprefix("model."): tensor.clone() for name, tensor in weights.items()}
    safetensors.torch.save_file(weights, tiny / "model.safetensors")

    options = ", timestamps: 'words', prompt: 'Déjà vu.'"
    found, expected = heard(tiny, env, options), heard("tiny", None, options)
    assert found["text"] == expected["text"] != ""
    # Without a list of the heads that follow the words, others are used.
    gaps = [a["tend"] - b["tend"] for a, b in zip(found["words"], expected["words"], strict=True)]
    assert 0 < np.abs(gaps).mean() < 0.2


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: (f / "config.json").unlink(), "has no config.json"),
        (
            lambda f: (f / "model.safetensors").unlink(),
            "has no model.safetensors or pytorch_model.bin",
        ),
        (
            lambda f: [(f / n).unlink() for n in ("tokenizer.json", "vocab.json")],
            "no tokenizer.json",
        ),
        (lambda f: (f / "model.safetensors").write_bytes(b"version https://"), "is damaged"),
        (lambda f: edit(f / "config.json", num_mel_bins=128), "makes it [384, 128, 3]"),
        (lambda f: edit(f / "config.json", decoder_layers=2), "more than the 2 layers"),
        (lambda f: edit(f / "config.json", encoder_layers=5), "have no model.encoder.layers.4."),
        (lambda f: edit(f / "config.json", decoder_attention_heads=0), "do not divide d_model"),
        (lambda f: edit(f / "config.json", vocab_size=51000), "not for a model of 51000 tokens"),
    ],
)
def test_a_broken_checkpoint_is_a_clear_error(tiny, env, damage, message):
    damage(tiny)
    assert message in earrow("setup", "--model", tiny, status=1, env=env).stderr.decode()


def test_speech_that_overfills_the_decoder_is_taken_in_parts(tiny, env):
    # With 80 positions the decoder has room for 40 tokens, as English has for fewer than 20 seconds.
    weights = safetensors.torch.load_file(tiny / "model.safetensors")
    name = "model.decoder.embed_positions.weight"
    weights = {k: v.clone() for k, v in (weights | {name: weights[name][:80]}).items()}
    safetensors.torch.save_file(weights, tiny / "model.safetensors")
    edit(tiny / "config.json", max_target_positions=80)
    query = "SELECT transcribe(slice(audio, 0, 25.5), {{model: '{}', fallback: {}}}) AS t "
    query += f"FROM read_audio('{SAMPLE}') WHERE key = 'lighthouse'"
    cut, whole = (sql(query.format(tiny, fallback), env)[0]["t"] for fallback in (False, True))
    assert cut["truncated"] and cut["suspect"] and "tower" not in cut["text"]
    # The script has 71 words up to there.
    assert not whole["suspect"] and "tower" in whole["text"] and len(whole["text"].split()) == 71


def test_an_english_checkpoint_has_no_other_language_or_task(tmp_path, env):
    save(tmp_path, "en")
    for options, message in [
        ("language: 'de'", "has auto en"),
        ("task: 'translate'", "only English"),
    ]:
        query = f"SELECT transcribe('{CLIP}', {{model: '{tmp_path}', {options}}})"
        assert message in earrow("sql", query, status=1, env=env).stderr.decode()


def test_an_overflow_fails_the_recording_and_gives_no_text(tiny, env, tmp_path_factory):
    weights = safetensors.torch.load_file(tiny / "model.safetensors")
    weights["model.decoder.layers.0.fc1.bias"] = torch.full((1536,), torch.inf)
    safetensors.torch.save_file(
        {k: v.clone() for k, v in weights.items()}, tiny / "model.safetensors"
    )
    flags = ["-o", tmp_path_factory.mktemp("out"), "--model", tiny, "--precision", "f16"]
    said = earrow(
        "transcribe", CLIP.parent, "--limit", "3", *flags, status=3, env=env
    ).stderr.decode()
    assert "the model gave NaN" in said and "0 rows; recordings: 0 ok, 0 empty, 3 failed" in said


def test_a_fine_tunes_own_language_is_the_default(tmp_path, env):
    save(tmp_path)
    config = tmp_path / "generation_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"language": "welsh"}))
    heard = "transcribe(audio('{}'), {{model: '{}', fallback: false{}}})['language']".format
    french = ", language: 'fr'"
    query = f"SELECT {heard(CLIP, tmp_path, '')} AS own, {heard(CLIP, tmp_path, french)} AS given"
    assert sql(query, env) == [{"own": "cy", "given": "fr"}]
