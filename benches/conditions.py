"""Harder versions of clean 16 kHz speech: in noise, in a room, and through a telephone."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import soxr
from numpy.typing import NDArray

RATE = 16_000
Samples: TypeAlias = NDArray[np.float64]
Condition: TypeAlias = Callable[[Samples, np.random.Generator], Samples]


def shaped(samples: Samples, gain: Callable[[Samples], Samples]) -> Samples:
    """The samples, with each frequency multiplied by its `gain`."""
    hertz = np.fft.rfftfreq(len(samples), 1 / RATE).astype(np.float64)
    return np.fft.irfft(np.fft.rfft(samples) * gain(hertz), len(samples))


def mixed(speech: Samples, other: Samples, snr: float) -> Samples:
    """The speech with `other` under it, at a ratio of `snr` dB between their mean powers."""
    gain = np.sqrt(np.mean(speech**2) / np.mean(other**2) / 10 ** (snr / 10))
    both: Samples = speech + gain * other
    return both / max(1.0, float(np.abs(both).max()) / 0.95)


def clean(speech: Samples, _: np.random.Generator) -> Samples:
    return speech


def noise(speech: Samples, random: np.random.Generator, snr: float = 5.0) -> Samples:
    """White or pink noise, at even odds."""
    slope = random.choice([0.0, 0.5])
    white = random.standard_normal(len(speech))
    return mixed(speech, shaped(white, lambda hertz: np.maximum(hertz, 50) ** -slope), snr)


def reverberation(speech: Samples, random: np.random.Generator) -> Samples:
    """A room whose echoes fall by 60 dB in 0.8 s, and are 6 dB stronger than the direct sound."""
    seconds = np.arange(int(0.8 * RATE)) / RATE
    echoes = random.standard_normal(len(seconds)) * 10 ** (-3 * seconds / 0.8)
    echoes *= 2 / np.linalg.norm(echoes)
    echoes[0] = 1
    length = len(speech) + len(echoes)
    wet = np.fft.irfft(np.fft.rfft(speech, length) * np.fft.rfft(echoes, length), length)
    return np.asarray(wet[: len(speech)] * np.abs(speech).max() / np.abs(wet).max())


def telephone(speech: Samples, _: np.random.Generator) -> Samples:
    """The band from 300 to 3,400 Hz, in 8-bit mu-law at 8 kHz, and back at 16 kHz."""
    band = shaped(speech, lambda hertz: np.where((hertz >= 300) & (hertz <= 3400), 1.0, 0.0))
    narrow = np.clip(soxr.resample(band, RATE, 8000), -1, 1)
    code = np.round(np.sign(narrow) * np.log1p(255 * np.abs(narrow)) / np.log(256) * 127) / 127
    return np.asarray(soxr.resample(np.sign(code) * (256 ** np.abs(code) - 1) / 255, 8000, RATE))
