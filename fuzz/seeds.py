"""Writes small, sound inputs for a fuzz target to start from."""

import gzip
import io
import json
import struct
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

ENCODINGS = [
    "x.wav",
    "-c:a pcm_f32le -ac 3 x.wav",
    "-c:a pcm_mulaw -rf64 always x.wav",
    "-c:a adpcm_ima_wav x.wav",
    "x.aiff",
    "x.caf",
    "x.flac",
    "x.mp3",
    "x.aac",
    "x.m4a",
    "-c:a alac x.m4a",
    "-movflags frag_keyframe+empty_moov x.mp4",
    "x.ogg",
    "-ac 6 x.opus",
    "x.opus",
    "x.webm",
    "-c:a aac x.mka",
]


def audio() -> Iterator[bytes]:
    for encoding in ENCODINGS:
        with tempfile.TemporaryDirectory() as folder:
            tone = "ffmpeg -v error -f lavfi -i sine=r=16000:d=0.05"
            subprocess.run([*tone.split(), *encoding.split()], cwd=folder, check=True)
            yield next(Path(folder).iterdir()).read_bytes()
    fields = "sample_count -i 4\nsample_rate -i 8000\nchannel_count -i 1\nsample_n_bytes -i 2\n"
    fields += "sample_byte_format -s2 01\nsample_coding -s3 pcm\n"
    yield f"NIST_1A\n   1024\n{fields}end_head\n".encode().ljust(1032)


def shard() -> Iterator[bytes]:
    for dtype, is_fortran, shape in [
        ("<f2", False, (2, 2)),
        (">c8", True, (1, 2)),
        ("|b1", False, ()),
    ]:
        header = f"{ {'descr': dtype, 'fortran_order': is_fortran, 'shape': shape} }\n".encode()
        array = b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header + bytes(16)
        yield array
        members = {"a.0.wav": b"RIFF", "a.1.flac": b"", "a.vad.npy": array, "a.cls": b"7"}
        file = io.BytesIO()
        with tarfile.open(fileobj=file, mode="w") as tar:
            for name, content in (members | {"d/b.txt.gz": gzip.compress(b"text")}).items():
                member = tarfile.TarInfo(name)
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
        yield from (file.getvalue()[:6144], gzip.compress(file.getvalue()))


def manifest() -> Iterator[bytes]:
    source = {"type": "file", "channels": [0], "source": "a.wav"}
    recording = {"id": "r", "sources": [source], "sampling_rate": 8000, "duration": 1.0}
    turn = {"id": "s", "recording_id": "r", "start": 0, "duration": 0.5, "channel": 0, "text": "t"}
    cut = turn | {"type": "MonoCut", "recording": recording, "supervisions": [turn]}
    nemo = {"audio_filepath": "a.wav", "offset": 0.5, "duration": 1, "x": [{"y": None}]}
    folders = [
        {"metadata.csv": 'Title\nfile_name;Text;n\r\na.wav;"x ""y""";1,5\n'},
        {"metadata.csv": "a|one|two\n"},
        {"metadata.jsonl": '{"file_name": "a.wav", "n": 1}\n{"file_name": "b\\\\a.wav", "n": "x"}'},
        {"validated.tsv": 'client_id\tpath\tsentence\n1\ta.wav\t"x\n'},
        {"wav.scp": "r a.wav\nq sox a.wav - |\n", "segments": "u r 0 -1 1\n", "text": "u t\n"},
        {"wav.scp": "r a.wav\n", "utt2spk": "r s\n", "spk2gender": "s f\n", "utt2lang": "r en\n"},
        {"cuts.jsonl": json.dumps(cut)},
        {"recordings.jsonl": json.dumps(recording), "supervisions.jsonl": json.dumps(turn)},
        {"manifest.json": json.dumps([nemo, nemo])},
        {"manifest.jsonl": json.dumps(nemo), "x.rttm": "SPEAKER r 1 0.5 1 <NA> <NA> s <NA>\n"},
        {"a.trans.txt": "a ONE\n", "a.txt": "one"},
    ]
    for files in folders:
        yield "\f".join(f"{name}\n{text}" for name, text in files.items()).encode()
    yield b"metadata.tsv\n" + "path\ttext\na.wav\té\n".encode("utf-16")


def text() -> Iterator[bytes]:
    yield from (recipe.read_bytes() for recipe in Path(__file__).parents[1].glob("sql/[iv]*.sql"))
    yield b"-- $a = 'x' | 'y' -- help\n-- optional: b\n-- then: SELECT 1\nSELECT column($a, 'b') AS b"
    yield b"x-{008..010}{a,b{1..2}}.tar::s3://[::1]/*"
    yield b"Mr. O'Neil paid $1,200.50 (um) for two and a half thousand point oh five per cent"
    yield b"minus twenty first double seven nineteen sixties, 3 million dollars and ten cents"


def align() -> Iterator[bytes]:
    yield b"WEBVTT\n\na\n00:01.000 --> 00:02.000\n<v A>b &amp; c\n\n2\n00:00:02,0 --> 00:00:03,0\nb"
    yield b'"ooTextFile" "TextGrid" 0 2 <exists> 1 "IntervalTier" "w" 0 2 1 0 2 "a""b"'
    yield b"One two three, four. Mr. Five [1] 6 seven!\fone two three | four | mister five six seven"


if __name__ == "__main__":
    makers = {make.__name__: make for make in (audio, shard, manifest, text, align)}
    seeds, corpus = list(makers[sys.argv[1]]()), Path(sys.argv[2])
    corpus.mkdir(parents=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
