-- Transcribe ready-cut clips with Whisper, each as one chunk.
--
-- $model = 'base'       -- a Whisper size, a Hugging Face repository or a folder
-- $language = 'auto'    -- a code such as 'en', or 'auto' to detect it in each chunk
-- $language_column = '' -- the column that has each recording's language, in place of that
-- $task = 'transcribe'  -- or 'translate', into English
-- $timestamps = 'none'  -- 'segments' adds that column, and 'words' both
-- $window = 'full'      -- 'fit' shortens it to a short chunk, for speed
-- $beam_size = 1        -- 1 is greedy
-- $prompt = ''          -- text whose style and spellings every chunk should follow
-- $fallback = true      -- whether a result that loops or is unsure is tried again
-- $seed = 0             -- for the samples that the fallback draws
-- $speech_check = true  -- whether a chunk in which no speech is heard has no text
-- $min_seconds = 0.0    -- shorter clips are dropped
-- partition by: language
-- optional: segments, words

WITH clips AS (
  SELECT shard, key, audio, duration(audio) AS seconds, column($language_column) AS spoken
  FROM recordings
), heard AS (
  SELECT *, transcribe(audio, {
    model: $model, task: $task, timestamps: $timestamps, tstart: 0,
    language: CASE WHEN $language_column = '' THEN $language ELSE spoken END,
    window: $window, beam_size: $beam_size, prompt: $prompt,
    fallback: $fallback, seed: $seed, speech_check: $speech_check
  }) AS t
  FROM clips
  WHERE seconds > 0 AND seconds >= $min_seconds
)
SELECT key || '_000' AS key, key AS src_key, shard, 0 AS i, 0 AS imax,
       0.0 AS tstart, seconds AS tend, seconds AS total_seconds, audio,
       t.text AS text, t.language AS language, t.language_prob AS language_prob,
       t.avg_logprob AS avg_logprob, t.no_speech_prob AS no_speech_prob,
       t.compression_ratio AS compression_ratio, t.truncated AS truncated,
       t.temperature AS temperature, t.suspect AS suspect,
       CASE WHEN $timestamps != 'none' THEN t.segments END AS segments,
       CASE WHEN $timestamps = 'words' THEN t.words END AS words
FROM heard
