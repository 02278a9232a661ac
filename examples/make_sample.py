"""Makes examples/sample-flac-000.tar, a WebDataset shard of synthetic speech.

The voice is Piper's en_US-ljspeech-medium, trained on the public-domain LJ Speech data set.

    pip install piper-tts huggingface_hub soundfile soxr
    python examples/make_sample.py
"""

import io
import tarfile
from pathlib import Path

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from piper import PiperVoice, SynthesisConfig

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
RATE = 16_000
PAUSE_SECONDS = 0.7

RECORDINGS = {
    "lighthouse": [
        "The old lighthouse stands at the end of a narrow road.",
        "Every evening the keeper climbs the stairs and lights the lamp.",
        "Ships that pass in the night can see it from many miles away.",
        "In winter the storms are so strong that nobody leaves the house.",
        "The children read books by the fire and wait for better weather.",
        "When spring comes, the birds return to the rocks below the tower.",
        "Then the first boat of the year brings letters and fresh bread.",
        "The keeper says that he would never live anywhere else.",
    ],
    "kitchen": [
        "Cut the apples into small pieces and put them in a bowl.",
        "Add a little sugar, and leave them for an hour.",
    ],
    "station": ["The next train to the city leaves from the second platform."],
}


def speak(voice: PiperVoice, sentences: list[str]) -> NDArray[np.float32]:
    # Without noise, the same text gives the same sound every time.
    config = SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0, volume=0.5)
    pause: NDArray[np.float32] = np.zeros(int(PAUSE_SECONDS * RATE), np.float32)
    pieces = [pause]
    for sentence in sentences:
        for chunk in voice.synthesize(sentence, config):
            pieces += [soxr.resample(chunk.audio_float_array, chunk.sample_rate, RATE), pause]
    return np.concatenate(pieces)


def add(shard: tarfile.TarFile, name: str, content: bytes) -> None:
    member = tarfile.TarInfo(name)
    member.size = len(content)
    shard.addfile(member, io.BytesIO(content))


def main() -> None:
    model, config = (hf_hub_download("rhasspy/piper-voices", VOICE + end) for end in ("", ".json"))
    voice = PiperVoice.load(model, config)
    path = Path(__file__).with_name("sample-flac-000.tar")
    with tarfile.open(path, "w", format=tarfile.USTAR_FORMAT) as shard:
        for key, sentences in RECORDINGS.items():
            flac = io.BytesIO()
            soundfile.write(flac, speak(voice, sentences), RATE, "PCM_16", format="FLAC")
            add(shard, f"{key}.flac", flac.getvalue())
            add(shard, f"{key}.txt", " ".join(sentences).encode())


if __name__ == "__main__":
    main()
