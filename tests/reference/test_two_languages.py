"""A change of language within one of Whisper's windows."""

import numpy as np
import soundfile
import soxr

from conftest import DATA, sql

ENGLISH = DATA / "librispeech/test-clean/1089/134691/1089-134691-0000.flac"
GERMAN = DATA / "multilingual/common_voice_de_20279970.mp3"


def test_both_sentences_are_kept_and_the_row_is_suspect(tmp_path):
    english, german = (soxr.resample(*soundfile.read(path), 16_000) for path in (ENGLISH, GERMAN))
    for name, parts in {"both": [english, german], "one": [german, german[:-8000]]}.items():
        soundfile.write(tmp_path / f"{name}.wav", np.concatenate(parts), 16_000)
    query = f"SELECT transcribe(audio) AS t FROM read_audio('{tmp_path}') ORDER BY key"
    both, one = (row["t"] for row in sql(query))
    said = GERMAN.with_suffix(".txt").read_text().lower().strip(" .\n").split()
    assert both["text"].lower().startswith("he could wait no longer") and both["suspect"]
    assert sum(word in both["text"].lower() for word in said) >= len(said) / 2
    assert one["language"] == "de" and not one["suspect"]
