"""OpenAI's own package, on a Hugging Face checkpoint: the reference for timestamps and beams."""

import difflib
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import torch
import whisper
from numpy.typing import NDArray
from transformers import WhisperForConditionalGeneration

TICK = 0.02
NAMES = {
    "layers.": "blocks.",
    "self_attn_layer_norm": "attn_ln",
    "encoder_attn_layer_norm": "cross_attn_ln",
    "final_layer_norm": "mlp_ln",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    "embed_positions.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
}

Samples: TypeAlias = NDArray[np.float32]
Timed = tuple[float, float, str]


@dataclass
class Agreement:
    """How earrow's chunks compare with the reference's."""

    chunks: int = 0
    equal_segments: int = 0
    words: int = 0
    # For the words that both have: the differences at both ends, and in probability.
    seconds: list[float] = field(default_factory=list)
    probabilities: list[float] = field(default_factory=list)


class OpenAi:
    def __init__(self, name: str) -> None:
        source = WhisperForConditionalGeneration.from_pretrained(name, dtype=torch.float32)
        c = source.config
        encoder = c.max_source_positions, c.d_model, c.encoder_attention_heads, c.encoder_layers
        decoder = c.max_target_positions, c.d_model, c.decoder_attention_heads, c.decoder_layers
        sizes = whisper.ModelDimensions(c.num_mel_bins, *encoder, c.vocab_size, *decoder)
        self.model = whisper.Whisper(sizes)
        weights = {}
        for key, tensor in source.model.state_dict().items():
            for theirs, ours in NAMES.items():
                key = key.replace(theirs, ours)
            weights[key] = tensor
        self.model.load_state_dict(weights)
        heads = torch.zeros(c.decoder_layers, c.decoder_attention_heads, dtype=torch.bool)
        for layer, head in source.generation_config.alignment_heads:
            heads[layer, head] = True
        self.model.register_buffer("alignment_heads", heads.to_sparse(), persistent=False)

    def features(self, samples: Samples) -> Any:
        return whisper.log_mel_spectrogram(whisper.pad_or_trim(samples), self.model.dims.n_mels)

    def decode(self, samples: Samples, **options: Any) -> Any:
        chosen = whisper.DecodingOptions(**{"without_timestamps": True, "fp16": False} | options)
        return whisper.decode(self.model, self.features(samples), chosen)

    def timed(self, samples: Samples, language: str) -> tuple[list[Timed], bool, list[Any]]:
        """The closed segments of one window, whether it ends with them, and their words."""
        tokens = self.decode(samples, language=language, without_timestamps=False).tokens
        tokenizer = whisper.tokenizer.get_tokenizer(
            self.model.is_multilingual, num_languages=self.model.num_languages, language=language
        )
        stamps = [n for n, token in enumerate(tokens) if token >= tokenizer.timestamp_begin]

        def time(n: int) -> float:
            return float(min(tokens[n] - tokenizer.timestamp_begin, len(samples) // 320) * TICK)

        segments = [
            {"seek": 0, "start": time(a), "end": time(b), "tokens": tokens[a + 1 : b]}
            for a, b in zip(stamps[::2], stamps[1::2], strict=False)
        ]
        timed = [(s["start"], s["end"], tokenizer.decode(s["tokens"]).strip()) for s in segments]
        whisper.timing.add_word_timestamps(
            segments=segments,
            model=self.model,
            tokenizer=tokenizer,
            mel=self.features(samples),
            num_frames=len(samples) // 160,
            last_speech_timestamp=0.0,
        )
        is_closed = len(stamps) % 2 == 0
        return timed, is_closed, [word for segment in segments for word in segment["words"]]

    def compare(
        self, clips: list[Samples], by_segments: list[Any], by_words: list[Any]
    ) -> Agreement:
        """Compares the rows of two jobs over `clips`, one for each kind of timestamps."""
        agreement = Agreement(chunks=len(clips))
        for clip, row, worded in zip(clips, by_segments, by_words, strict=True):
            segments, is_closed, words = self.timed(clip, row["language"])
            zero = row["tstart"]
            found = [(s["tstart"] - zero, s["tend"] - zero, s["text"]) for s in row["segments"]]
            # Where the window is left open, earrow goes on in another, as `whisper.transcribe` does.
            found = found if is_closed else found[: len(segments)]
            agreement.equal_segments += in_ticks(found) == in_ticks(segments)

            agreement.words += len(words)
            ours = worded["words"]
            texts = [word["word"].strip() for word in words], [word["word"] for word in ours]
            for a, b, size in difflib.SequenceMatcher(None, *texts).get_matching_blocks():
                for theirs, word in zip(words[a : a + size], ours[b:], strict=False):
                    agreement.seconds.append(abs(word["tstart"] - zero - theirs["start"]))
                    agreement.seconds.append(abs(word["tend"] - zero - theirs["end"]))
                    agreement.probabilities.append(abs(word["probability"] - theirs["probability"]))
        return agreement


def in_ticks(segments: list[Timed]) -> list[tuple[int, int, str]]:
    return [(round(start / TICK), round(end / TICK), text) for start, end, text in segments]
