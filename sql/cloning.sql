-- A set for tuning SpeechT5 to a voice: each window's tokens, log-mel features and x-vector.
--
-- $seconds = 5.0  -- the length of a window
-- $vad = false    -- cut at pauses, into chunks of at most that length
-- $model = 'jonatasgrosman/wav2vec2-large-xlsr-53-english'  -- what transcribes them
-- $tokenizer = 'microsoft/speecht5_tts'                     -- a repository or a folder
-- $speaker = 'speechbrain/spkrec-xvect-voxceleb'            -- the same, or an .onnx file

WITH chunks AS (
  -- The x-vector takes nothing shorter than 30 ms.
  SELECT shard, key, audio, unnest(CASE
    WHEN $vad THEN merge_segments(vad(audio, {max_seconds: $seconds}), {max_seconds: $seconds, min_seconds: 0.031})
    ELSE fixed_windows(audio, $seconds, {min_seconds: 0.031})
  END) AS chunk
  FROM recordings
), clips AS (
  SELECT shard, key, chunk, slice(audio, chunk.tstart, chunk.tend) AS audio FROM chunks
), heard AS (
  -- A CTC model may write capitals, which SpeechT5 would take for other letters.
  SELECT *, lower(transcribe(audio, {model: $model})['text']) AS text FROM clips
)
SELECT key || '_' || repeat('0', 3 - length(chunk.i::TEXT)) || chunk.i AS key,
       key AS src_key, shard, chunk.i AS i, chunk.tstart AS tstart, chunk.tend AS tend, audio, text,
       tokenize(text, $tokenizer) AS input_ids,
       log_mel(audio, 'speecht5') AS labels,
       speaker_embedding(audio, {model: $speaker}) AS speaker_embeddings
FROM heard
WHERE text != ''
