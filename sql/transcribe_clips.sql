-- Transcribe ready-cut clips with Whisper, each as one chunk.
--
-- $model = 'base'      -- a Whisper size, a Hugging Face repository or a folder
-- $language = 'auto'   -- a code such as 'en', or 'auto' to detect it in each clip
-- $min_seconds = 0.0   -- shorter clips are dropped
-- partition by: language

WITH clips AS (
  SELECT shard, key, audio, duration(audio) AS seconds FROM recordings
), heard AS (
  SELECT *, transcribe(audio, {model: $model, language: $language}) AS t
  FROM clips
  WHERE seconds > 0 AND seconds >= $min_seconds
)
SELECT key || '_000' AS key, key AS src_key, shard, 0 AS i, 0 AS imax,
       0.0 AS tstart, seconds AS tend, seconds AS total_seconds, audio,
       t.text AS text, t.language AS language, t.language_prob AS language_prob,
       t.avg_logprob AS avg_logprob, t.no_speech_prob AS no_speech_prob,
       t.compression_ratio AS compression_ratio, t.truncated AS truncated
FROM heard
