"""Decoding, in step with ffmpeg."""

import json
import subprocess

import numpy as np
import pytest
import soundfile
import soxr

from conftest import DATA, earrow, ffmpeg, sql

SPEECH = DATA / "layouts/ljspeech/wavs/LJ001-0001.wav"
LOSSY = {"aac", "mp3", "opus", "vorbis", "wmav2"}


def by_ffmpeg(path):
    """Samples by frame and channel, the rate, and the codec."""
    probe = [
        "ffprobe",
        "-v",
        "error",
        "-select_streams",
        "a:0",
        "-show_streams",
        "-of",
        "json",
        path,
    ]
    stream = json.loads(subprocess.run(probe, capture_output=True, check=True).stdout)["streams"][0]
    samples = np.frombuffer(ffmpeg("-i", path, "-map", "0:a:0", "-f", "f32le", "-"), "<f4")
    return samples.reshape(-1, stream["channels"]), int(stream["sample_rate"]), stream["codec_name"]


def samples_of(audio, rate="NULL"):
    return np.array(sql(f"SELECT samples({audio}, {rate}) AS x")[0]["x"], np.float32)


def info_of(path, env=None):
    return sql(f"SELECT audio_info('{path}') AS i", env)[0]["i"]


def lag_and_correlation(found, expected):
    size = 1 << (len(found) + len(expected)).bit_length()
    products = np.fft.irfft(np.fft.rfft(found, size) * np.fft.rfft(expected, size).conj(), size)
    lag = int(products.argmax())
    return min(lag, size - lag), products[lag] / np.linalg.norm(found) / np.linalg.norm(expected)


def assert_in_step(path):
    expected, rate, codec = by_ffmpeg(path)
    channels = range(expected.shape[1])
    each = ", ".join(f'samples(channel(audio, {n})) AS "{n}"' for n in channels)
    (row,) = sql(
        f"SELECT audio_info(audio) AS info, samples(audio) AS mix, {each} FROM (SELECT audio('{path}') AS audio)"
    )
    info = row["info"]
    assert (info["codec"], info["sample_rate"], info["channels"]) == (
        codec,
        rate,
        expected.shape[1],
    )
    for channel in channels:
        found = np.float32(row[str(channel)])
        assert len(found) == round(info["seconds"] * rate)
        if codec in LOSSY:
            lag, correlation = lag_and_correlation(found, expected[:, channel])
            assert lag / rate <= 0.002 and correlation > 0.99
            # Containers differ in whether they mark the padding of the last packet.
            assert abs(len(found) - len(expected)) / rate < 0.05
        else:
            np.testing.assert_array_equal(found, expected[:, channel])
    if codec not in LOSSY:
        np.testing.assert_allclose(np.float32(row["mix"]), expected.mean(axis=1), atol=1e-6)


@pytest.mark.parametrize("path", sorted((DATA / "formats").glob("*")), ids=lambda path: path.name)
def test_real_files(path):
    assert_in_step(path)


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("alac.m4a", "-c:a alac"),
        ("alac.caf", "-c:a alac"),
        ("pcm.caf", "-c:a pcm_s16be"),
        ("s24.aiff", "-c:a pcm_s24be"),
        ("alaw.wav", "-c:a pcm_alaw -ar 8000"),
        ("rf64.wav", "-rf64 always"),
        ("flac.oga", "-c:a flac"),
        ("book.m4b", "-c:a aac -ar 44100 -ac 2"),
        ("video.mp4", "-f lavfi -i color=s=16x16:d=3 -map 1:v -map 0:a -c:v mpeg4 -c:a aac"),
        ("adts.aac", "-c:a aac"),
        ("aac.mka", "-c:a aac"),
        ("opus.ogg", "-c:a libopus"),
        ("opus.webm", "-c:a libopus -ac 2"),
        ("vorbis.ogg", "-c:a libvorbis"),
        ("vorbis.webm", "-c:a libvorbis"),
        ("xing.mp3", "-q:a 4"),
        ("no-xing.mp3", "-q:a 4 -write_xing 0"),
        ("cover.mp3", "-f lavfi -i testsrc=s=300x300:d=0.04 -map 0:a -map 1:v -c:v mjpeg"),
    ],
)
def test_built_in_codecs_need_no_ffmpeg(name, flags, tmp_path):
    path = tmp_path / name
    ffmpeg("-i", SPEECH, *flags.split(), path)
    assert_in_step(path)
    assert info_of(path, {"PATH": ""})["error"] is None


@pytest.mark.parametrize(
    ("name", "flags", "called"),
    [("x.wma", "-c:a wmav2", "WMA"), ("x.wv", "-c:a wavpack", "WavPack")],
)
def test_other_codecs_go_to_ffmpeg_or_are_refused_by_name(name, flags, called, tmp_path):
    path = tmp_path / name
    # The title is in ffmpeg's log, where it must not be taken for a full disk.
    ffmpeg("-i", SPEECH, *flags.split(), "-metadata", "title=No space left for doubt", path)
    assert_in_step(path)
    assert f"it is {called}, and needs ffmpeg" in info_of(path, {"PATH": ""})["error"]


def test_he_aac_is_never_played_at_the_wrong_speed(tmp_path):
    # No free encoder makes HE-AAC, so an AAC-LC file's configuration is edited to announce it.
    path = tmp_path / "he.m4a"
    ffmpeg("-i", SPEECH, "-c:a", "aac", "-ar", "24000", path)
    plain, announced = bytes.fromhex("130856e500"), bytes.fromhex("130856e598")
    assert path.read_bytes().count(plain) == 1
    path.write_bytes(path.read_bytes().replace(plain, announced))
    assert "HE-AAC" in info_of(path, {"PATH": ""})["error"]
    assert info_of(path)["seconds"] == pytest.approx(soundfile.info(SPEECH).duration, abs=0.1)


def test_a_playlist_cannot_make_ffmpeg_read_another_file(tmp_path):
    path = tmp_path / "list.mp3"
    path.write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:10\n#EXTINF:9,\n{SPEECH}\n#EXT-X-ENDLIST\n")
    assert info_of(path)["seconds"] is None


def test_a_damaged_mp3_frame_leaves_the_rest_in_its_place(tmp_path):
    whole, damaged = tmp_path / "whole.mp3", tmp_path / "damaged.mp3"
    ffmpeg("-i", SPEECH, "-b:a", "64k", "-ar", "48000", "-id3v2_version", "0", whole)
    # At this rate every frame is 192 bytes. The first spoils a body, and the second a header too.
    for start, end in [(192 * 100 + 4, 192 * 101), (192 * 100, 192 * 101)]:
        content = bytearray(whole.read_bytes())
        content[start:end] = b"\x55" * (end - start)
        damaged.write_bytes(content)
        found, expected = samples_of(f"'{damaged}'"), samples_of(f"'{whole}'")
        assert len(found) == len(expected)
        assert lag_and_correlation(found[-96000:], expected[-96000:]) == (0, pytest.approx(1))


def test_files_that_are_stored_oddly_give_their_own_samples(tmp_path):
    source, rate = soundfile.read(SPEECH, dtype="float32")
    soundfile.write(tmp_path / "rifx.wav", source, rate, endian="BIG")
    soundfile.write(tmp_path / "unscaled.wav", source * 32768, rate, "FLOAT")
    soundfile.write(tmp_path / "tagged.flac", source, rate)
    with (tmp_path / "tagged.flac").open("ab") as file:
        file.write(b"TAG".ljust(128, b" "))
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(samples_of(f"'{path}'"), source, path.name)


def test_channels_that_cancel_only_late_in_a_recording_are_heard_throughout(tmp_path):
    source, rate = soundfile.read(SPEECH, dtype="float32")
    channels = np.concatenate([np.outer(source, [1, sign]) for sign in (1, 1, -1)])
    soundfile.write(tmp_path / "a.wav", channels, rate)
    for third in samples_of(f"'{tmp_path}/a.wav'").reshape(3, -1):
        assert third.std() == pytest.approx(source.std(), rel=0.05)


@pytest.mark.parametrize("suffix", ["mkv", "mp4"])
def test_the_default_track_is_read_on_a_players_timeline(suffix, tmp_path):
    path = tmp_path / f"a.{suffix}"
    # The second track is the default. It starts a second late, and pauses for two at its fourth.
    times = "asetpts='PTS+(1+2*gte(T,4))/TB'"
    flags = "-map 0 -map 1 -disposition:a:0 0 -disposition:a:1 default -c:a aac"
    ffmpeg(
        "-f", "lavfi", "-i", "sine=d=13", "-i", SPEECH, *flags.split(), "-filter:a:1", times, path
    )
    found, (source, rate) = samples_of(f"'{path}'"), soundfile.read(SPEECH, dtype="float32")
    for start, delay in [(0, 1), (5, 3)]:
        heard = found[(start + delay) * rate :][: 3 * rate]
        lag, correlation = lag_and_correlation(heard, source[start * rate :][: 3 * rate])
        assert lag < 0.06 * rate and correlation > 0.9


@pytest.mark.parametrize(
    ("suffix", "first", "second"),
    [
        ("mp3", "", ""),
        ("mp3", "-ar 44100 -ac 2", "-ar 16000"),
        ("opus", "", ""),
        ("ogg", "", "-ar 16000"),
    ],
)
def test_files_joined_end_to_end_are_on_one_timeline(suffix, first, second, tmp_path):
    parts = [tmp_path / f"{n}.{suffix}" for n in range(2)]
    for part, flags in zip(parts, (first, second), strict=True):
        ffmpeg("-i", SPEECH, *flags.split(), part)
    joined = tmp_path / f"joined.{suffix}"
    joined.write_bytes(b"".join(part.read_bytes() for part in parts))
    found, once = samples_of(f"'{joined}'", 16000), samples_of(f"'{SPEECH}'", 16000)
    assert len(found) / 16000 == pytest.approx(2 * len(once) / 16000, abs=0.15)
    assert info_of(joined)["seconds"] == pytest.approx(len(found) / 16000, abs=0.001)
    for half in (found[: len(once)], found[len(once) :]):
        assert lag_and_correlation(half, once)[1] > 0.95


def test_a_slice_is_cut_at_the_source_rate_and_then_resampled():
    source, rate = soundfile.read(SPEECH, dtype="float32")
    cut = source[int(1.2345 * rate) : int(4.5 * rate)]
    np.testing.assert_array_equal(samples_of(f"slice('{SPEECH}', 1.2345, 4.5)"), cut)
    found, expected = (
        samples_of(f"slice('{SPEECH}', 1.2345, 4.5)", 48000),
        soxr.resample(cut, rate, 48000),
    )
    assert abs(len(found) - len(expected)) <= 1
    assert lag_and_correlation(found, expected) == (0, pytest.approx(1, abs=1e-3))


def test_speech_is_heard_at_any_rate_on_any_channel_and_out_of_phase(tmp_path):
    source, rate = soundfile.read(DATA / "layouts/ljspeech/wavs/LJ001-0002.wav", dtype="float32")
    shapes = {
        "phone": (8000, [1]),
        "odd": (37801, [0, 1]),
        "eight": (192000, [0] * 7 + [1]),
        "opposed": (44100, [1, -1]),
    }
    for name, (new_rate, gains) in shapes.items():
        soundfile.write(
            tmp_path / f"{name}.wav",
            np.outer(soxr.resample(source, rate, new_rate), gains),
            new_rate,
        )
    log = earrow(
        "transcribe", tmp_path, "-o", tmp_path / "out", "--model", "tiny", "--language", "en"
    ).stderr.decode()
    assert "opposed.wav: its channels cancel each other" in log and log.count("warning") == 1
    texts = [row["text"] for row in sql(f"SELECT text FROM read_dataset('{tmp_path}/out')")]
    assert len(texts) == 4 and all("comparatively" in text for text in texts)
