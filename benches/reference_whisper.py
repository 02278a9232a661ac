"""Greedy decoding by the transformers library, as the reference for earrow's."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import WhisperForConditionalGeneration, WhisperProcessor


@dataclass
class Transcript:
    text: str
    language: str
    language_prob: float
    avg_logprob: float
    no_speech_prob: float


class Greedy:
    def __init__(self, name: str, window_seconds: int = 30) -> None:
        self.processor = WhisperProcessor.from_pretrained(name)
        self.model = WhisperForConditionalGeneration.from_pretrained(name)
        self.frames = 100 * window_seconds
        self.model.config.max_source_positions = self.frames // 2
        encoder = self.model.get_encoder()
        places = encoder.embed_positions.weight[: self.frames // 2]
        encoder.embed_positions = torch.nn.Embedding.from_pretrained(places)

    def transcribe(self, samples: NDArray[np.float32], language: str | None = None) -> Transcript:
        config = self.model.generation_config
        features = self.processor(samples, sampling_rate=16_000, return_tensors="pt").input_features
        with torch.inference_mode():
            encoded = self.model.get_encoder()(features[..., : self.frames])
            start = torch.tensor([[config.decoder_start_token_id]])
            first = self.model(encoder_outputs=encoded, decoder_input_ids=start).logits[0, 0]
            codes = [token.strip("<|>") for token in config.lang_to_id]
            chances = first[list(config.lang_to_id.values())].softmax(0)
            language = language or codes[int(chances.argmax())]
            result = self.model.generate(
                encoder_outputs=encoded,
                language=language,
                task="transcribe",
                max_length=4 + 224,
                return_dict_in_generate=True,
                output_scores=True,
            )
        logprobs = [float(scores[0].log_softmax(0).max()) for scores in result.scores]
        return Transcript(
            text=self.processor.decode(
                result.sequences[0], skip_special_tokens=True, clean_up_tokenization_spaces=False
            ).strip(),
            language=language,
            language_prob=float(chances[codes.index(language)]),
            avg_logprob=sum(logprobs) / len(logprobs),
            no_speech_prob=float(first.softmax(0)[config.no_timestamps_token_id - 1]),
        )
