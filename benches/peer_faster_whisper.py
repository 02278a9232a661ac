"""The peer: faster-whisper over a tar of recordings, or one file. Prints their texts as JSON.

Usage: peer_faster_whisper.py INPUT MODEL_FOLDER THREADS WORKERS BEAMS long|short

Long recordings go through its batched pipeline. Short ones are taken whole, without timestamps.
Each of the workers takes one recording at a time, with its share of the threads.
"""

import concurrent.futures
import io
import json
import sys
import tarfile
from pathlib import Path

from faster_whisper import BatchedInferencePipeline, WhisperModel


def recordings(path: Path) -> dict[str, bytes]:
    if path.suffix != ".tar":
        return {path.stem: path.read_bytes()}
    with tarfile.open(path) as tar:
        files = ((member.name, tar.extractfile(member)) for member in tar)
        return {name.split(".")[0]: file.read() for name, file in files if file}


def main(path: str, folder: str, threads: str, most_workers: str, beams: str, length: str) -> None:
    files = recordings(Path(path))
    workers = min(int(most_workers), len(files))
    model = WhisperModel(
        folder, "cpu", compute_type="int8", cpu_threads=int(threads) // workers, num_workers=workers
    )

    def text(file: bytes) -> str:
        options = {"language": "en", "beam_size": int(beams), "without_timestamps": True}
        if length == "long":
            pipeline = BatchedInferencePipeline(model)
            segments, _ = pipeline.transcribe(io.BytesIO(file), batch_size=8, **options)
        else:
            segments, _ = model.transcribe(io.BytesIO(file), **options)
        return " ".join(segment.text for segment in segments)

    with concurrent.futures.ThreadPoolExecutor(workers) as pool:
        json.dump(dict(zip(files, pool.map(text, files.values()), strict=True)), sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
