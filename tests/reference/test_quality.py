"""DNSMOS against Microsoft's `speechmos`."""

import numpy as np
import pytest
import soundfile
from speechmos import dnsmos

from conftest import DATA, earrow, sql

MEETING = soundfile.read(DATA / "meetings/trn03.flac", dtype="float32")[0]


def rated(samples, tmp_path, options="", env=None):
    soundfile.write(tmp_path / "clip.wav", samples, 16_000, "FLOAT")
    [row] = sql(f"SELECT speech_quality('{tmp_path}/clip.wav'{options}) AS q", env)
    return [row["q"][name] for name in ("overall", "signal", "background")]


def expected(samples):
    scores = dnsmos.run(samples, 16_000)
    return [scores[name] for name in ("ovrl_mos", "sig_mos", "bak_mos")]


# Doubled four times and once; one window exactly, and with a frame to spare; and past the windows that speechmos skips.
@pytest.mark.parametrize("count", [9_777, 90_000, 144_160, 144_330, 190_000, 560_000])
def test_the_scores_are_those_of_speechmos(tmp_path, count):
    samples = np.resize(MEETING, count)
    assert rated(samples, tmp_path) == pytest.approx(expected(samples), abs=1e-3)


def test_silence_and_onnx_runtimes_operators_give_them_too(tmp_path):
    samples = np.pad(MEETING[:80_000], (96_000, 0))
    for env in None, {"EARROW_KERNELS": "none"}:
        assert rated(samples, tmp_path, env=env) == pytest.approx(expected(samples), abs=1e-3)


def test_all_windows_can_be_scored(tmp_path):
    samples = MEETING[: 17 * 16_000 + 160]
    windows = [expected(samples[second * 16_000 :][:144_160]) for second in range(9)]
    assert rated(samples, tmp_path, ", {windows: 'all'}") == pytest.approx(
        np.mean(windows, 0), abs=1e-3
    )


def test_an_empty_clip_is_refused(tmp_path):
    soundfile.write(tmp_path / "empty.wav", np.zeros(0), 16_000)
    said = earrow("sql", f"SELECT speech_quality('{tmp_path}/empty.wav')", status=None).stderr
    assert b"the clip is empty" in said
