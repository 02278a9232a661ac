"""Checkpoints with seeded random weights, in the real architectures, as their own libraries save them."""

import json

import safetensors.torch
import sentencepiece
import soundfile
import soxr
import tokenizers
import torch
import transformers
from speechbrain.lobes.models.Xvector import Xvector

from conftest import DATA

CHAPTER = DATA / "librispeech/test-clean/121/121726"


def shaken(model, amount):
    """Biases and norms start as zeros and ones, which would hide their being left out."""
    for parameter in model.parameters():
        parameter.data += amount * torch.randn_like(parameter)
    return model.eval()


def xlsr(folder, alphabet="abcdefghijklmnopqrstuvwxyz'", seed=0, **settings):
    """A small wav2vec2 of the layer-norm variant, with small letters."""
    torch.manual_seed(seed)
    letters = ["<pad>", "<s>", "</s>", "<unk>", "|", *alphabet]
    config = transformers.Wav2Vec2Config(
        vocab_size=len(letters),
        feat_extract_norm="layer",
        do_stable_layer_norm=True,
        conv_bias=True,
        conv_dim=[32] * 7,
        hidden_size=64,
        intermediate_size=96,
        num_hidden_layers=2,
        num_attention_heads=4,
        **settings,
    )
    model = shaken(transformers.Wav2Vec2ForCTC(config), 0.1)
    model.lm_head.bias.data[1:3] = -100
    model.save_pretrained(folder)
    (folder / "vocab.json").write_text(json.dumps({text: n for n, text in enumerate(letters)}))
    tokenizer = transformers.Wav2Vec2CTCTokenizer(str(folder / "vocab.json"))
    transformers.Wav2Vec2Processor(
        transformers.Wav2Vec2FeatureExtractor(), tokenizer
    ).save_pretrained(folder)
    return model


def mms(folder):
    """A small MMS, whose adapters each come with an alphabet of another size."""
    vocabulary = {}
    for seed, (code, alphabet) in enumerate(
        {"deu": "abcdefäöü", "rus": "абвгдежзиклм", "eng": "abcdefg"}.items()
    ):
        model = xlsr(folder, alphabet, seed, adapter_attn_dim=16)
        model.lm_head.bias.data[3] = -100
        own = {
            name: weight
            for name, weight in model.state_dict().items()
            if "adapter" in name or "lm_head" in name
        }
        safetensors.torch.save_file(own, folder / f"adapter.{code}.safetensors")
        vocabulary[code] = json.loads((folder / "vocab.json").read_text())
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    tokenizer = transformers.Wav2Vec2CTCTokenizer(str(folder / "vocab.json"), target_lang="eng")
    tokenizer.save_pretrained(folder)


def standardized(layer, rows, spread):
    """Gives each output of a linear `layer` no mean over `rows`, and this `spread`. Returns those outputs."""
    weight = layer.weight.view(len(layer.weight), -1)
    weight *= spread / (rows @ weight.T).std(0)[:, None]
    layer.bias.copy_(-(rows @ weight.T).mean(0))
    return rows @ weight.T + layer.bias


def parakeet(folder, head="tdt"):
    """A small Parakeet for English, with its processor. The two heads come with the two released encoders' settings."""
    torch.manual_seed(0)
    pieces = ["<unk>", "<pad>", *(mark + letter for mark in ("", "▁") for letter in "abcdefghijkl")]
    pieces += [".", "<blank>"] if head == "tdt" else ["."]
    if head == "ctc":
        pieces.append(pieces.pop(1))
    is_ctc, bands = head == "ctc", {"ctc": 80, "tdt": 128}[head]
    encoder = {"hidden_size": 72, "intermediate_size": 100, "num_attention_heads": 3}
    encoder |= {"num_hidden_layers": 2, "subsampling_conv_channels": 12, "num_mel_bins": bands}
    encoder |= dict.fromkeys(["attention_bias", "convolution_bias", "scale_input"], is_ctc)
    shared = {"vocab_size": len(pieces), "pad_token_id": pieces.index("<pad>")}
    if is_ctc:
        model = transformers.ParakeetForCTC(
            transformers.ParakeetCTCConfig(encoder_config=encoder, **shared)
        )
    else:
        shared |= {"blank_token_id": len(pieces) - 1, "decoder_hidden_size": 40}
        model = transformers.ParakeetForTDT(
            transformers.ParakeetTDTConfig(encoder_config=encoder, **shared)
        )
        model.generation_config.decoder_start_token_id = len(pieces) - 1
        model.generation_config.suppress_tokens = list(range(len(pieces), len(pieces) + 5))
    for parameter in shaken(model, 0.05).parameters():
        if parameter.dim() > 1:
            parameter.data = torch.randn_like(parameter) / parameter[0].numel() ** 0.5
    for name, buffer in model.named_buffers():
        if "running" in name:
            buffer += torch.rand_like(buffer)
    bpe = tokenizers.Tokenizer(tokenizers.models.BPE({p: n for n, p in enumerate(pieces)}, []))
    bpe.decoder = tokenizers.decoders.Metaspace()
    bpe.add_special_tokens([piece for piece in pieces if piece.startswith("<")])
    tokenizer = transformers.ParakeetTokenizer(
        tokenizer_object=bpe, pad_token="<pad>", unk_token="<unk>"
    )
    extractor = transformers.ParakeetFeatureExtractor(feature_size=bands)
    processor = transformers.ParakeetProcessor(extractor, tokenizer)
    processor.save_pretrained(folder)

    # As they start, the frames are nearly alike, and all would get one token.
    clip = processor(soundfile.read(CHAPTER / "121-121726-0001.flac")[0], sampling_rate=16_000)
    with torch.no_grad():
        subsampler, rows = model.encoder.subsampling, []
        with subsampler.linear.register_forward_pre_hook(lambda _, inputs: rows.extend(inputs)):
            subsampler(**clip)
        standardized(subsampler.linear, rows[0][0], 1 / model.encoder.input_scale)
        frames = model.encoder(**clip).last_hidden_state[0]
        last = model.ctc_head if is_ctc else model.joint.head
        frames = standardized(model.ctc_head if is_ctc else model.encoder_projector, frames, 3)
        if not is_ctc:
            standardized(last, frames.relu(), 3)
            # transformers does not move on after ten tokens on one frame, so those must not come.
            last.bias[len(pieces)] -= 8
            model.decoder.decoder_projector.weight *= 10
        last.bias[: 1 if is_ctc else 2] = -100
        last.bias[len(pieces) - 1] += 4
    model.save_pretrained(folder)
    return model, processor


def x_vector(folder, **saving):
    torch.manual_seed(0)
    model = shaken(Xvector(in_channels=24), 0.02)
    for name, buffer in model.named_buffers():
        if "running" in name:
            buffer += torch.rand_like(buffer)
    torch.save(model.state_dict(), folder / "embedding_model.ckpt", **saving)
    return model


def speecht5_tokenizer(folder):
    lines = CHAPTER.parent.rglob("*.trans.txt")
    texts = [
        line.split(" ", 1)[1].capitalize() + ", é."
        for path in lines
        for line in path.read_text().splitlines()
    ]
    ids = {"bos_id": 0, "pad_id": 1, "eos_id": 2, "unk_id": 3}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts),
        model_prefix=folder / "spm_char",
        model_type="char",
        character_coverage=1.0,
        minloglevel=2,
        **ids,
    )
    return transformers.SpeechT5Tokenizer(str(folder / "spm_char.model"))


def encodec(folder):
    """encodec_24khz. Each codebook is drawn from what is left of real speech, so that tokens vary."""
    torch.manual_seed(0)
    model = shaken(transformers.EncodecModel(transformers.EncodecConfig()), 0.005)
    samples = soxr.resample(
        soundfile.read(CHAPTER / "121-121726-0001.flac", dtype="float32")[0], 16_000, 24_000
    )
    with torch.no_grad():
        # As it starts, the encoder hardly hears the sound beside its biases, and remembers nothing.
        model.encoder.layers[0].conv.parametrizations.weight.original0 *= 300
        lstm = model.encoder.layers[13].lstm
        for bias in (lstm.bias_hh_l0, lstm.bias_hh_l1):
            bias[512:1024] += 3
        left = model.encoder(torch.tensor(samples)[None, None])[0].T
        model.encoder.layers[-1].conv.bias -= left.mean(0)
        left = left - left.mean(0)
        for layer in model.quantizer.layers[:8]:
            drawn = left[torch.randint(len(left), (1024,))]
            layer.codebook.embed.copy_(drawn + 0.5 * left.std(0) * torch.randn_like(drawn))
            left = left - layer.codebook.embed[layer.codebook.encode(left)]
    model.save_pretrained(folder)
    return model
