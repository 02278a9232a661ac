"""The peer: faster-whisper's batched pipeline over a tar of recordings. Prints their texts as JSON.

Usage: peer_faster_whisper.py SHARD MODEL_FOLDER THREADS BEAMS
"""

import io
import json
import sys
import tarfile

from faster_whisper import BatchedInferencePipeline, WhisperModel


def main(shard: str, folder: str, threads: str, beams: str) -> None:
    model = WhisperModel(folder, device="cpu", compute_type="int8", cpu_threads=int(threads))
    pipeline = BatchedInferencePipeline(model)
    texts = {}
    with tarfile.open(shard) as tar:
        for member in tar:
            if audio := tar.extractfile(member):
                segments, _ = pipeline.transcribe(
                    io.BytesIO(audio.read()), language="en", beam_size=int(beams), batch_size=8
                )
                texts[member.name.split(".")[0]] = " ".join(segment.text for segment in segments)
    json.dump(texts, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
