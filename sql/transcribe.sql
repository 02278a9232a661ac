-- Find speech with Silero VAD, merge it into chunks, and transcribe those with Whisper.
--
-- $model = 'base'      -- a Whisper size, a Hugging Face repository or a folder
-- $language = 'auto'   -- a code such as 'en', or 'auto' to detect it in each chunk
-- $max_seconds = 28.0  -- the longest a chunk may be
-- $min_seconds = 0.0   -- shorter chunks are dropped
-- $max_gap = NULL      -- a longer pause, in seconds, starts a new chunk
-- partition by: language

WITH chunks AS (
  SELECT shard, key, audio, duration(audio) AS total_seconds,
         unnest(merge_segments(
           vad(audio, {max_seconds: $max_seconds}),
           {max_seconds: $max_seconds, min_seconds: $min_seconds, max_gap: $max_gap}
         )) AS chunk
  FROM recordings
), clips AS (
  SELECT shard, key, total_seconds, chunk, slice(audio, chunk.tstart, chunk.tend) AS audio
  FROM chunks
), heard AS (
  SELECT *, transcribe(audio, {model: $model, language: $language}) AS t FROM clips
)
SELECT key || '_' || repeat('0', 3 - length(chunk.i::TEXT)) || chunk.i AS key,
       key AS src_key, shard, chunk.i AS i, chunk.imax AS imax,
       chunk.tstart AS tstart, chunk.tend AS tend, total_seconds, audio,
       t.text AS text, t.language AS language, t.language_prob AS language_prob,
       t.avg_logprob AS avg_logprob, t.no_speech_prob AS no_speech_prob,
       t.compression_ratio AS compression_ratio, t.truncated AS truncated
FROM heard
