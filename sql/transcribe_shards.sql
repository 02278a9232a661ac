-- Merge the segments in WhisperSpeech's vad shards into chunks, and transcribe those with Whisper.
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
-- $derived_dir = ''     -- the folder of the vad shards, if they do not lie with the audio
-- $max_seconds = 28.0   -- a segment that would make a chunk longer starts a new one
-- $min_seconds = 0.0    -- shorter chunks are dropped
-- $max_gap = NULL       -- a longer pause, in seconds, starts a new chunk
-- partition by: language
-- optional: segments, words

WITH chunks AS (
  -- A long segment is not split, because that would renumber the chunks after it.
  SELECT r.shard, r.key, r.audio, duration(r.audio) AS total_seconds,
         column($language_column) AS spoken,
         unnest(merge_segments(
           d."vad.npy",
           {max_seconds: $max_seconds, min_seconds: $min_seconds, max_gap: $max_gap, split: false}
         )) AS chunk
  -- A join keeps the order of its right side, which lets a job commit at any recording.
  FROM read_derived($input, 'vad', {dir: $derived_dir, check: true}) AS d
  JOIN recordings AS r USING (shard, key)
  WHERE r.audio IS NOT NULL
), clips AS (
  SELECT shard, key, total_seconds, spoken, chunk, slice(audio, chunk.tstart, chunk.tend) AS audio
  FROM chunks
), heard AS (
  SELECT *, transcribe(audio, {
    model: $model, task: $task, timestamps: $timestamps, tstart: chunk.tstart,
    language: CASE WHEN $language_column = '' THEN $language ELSE spoken END,
    window: $window, beam_size: $beam_size, prompt: $prompt,
    fallback: $fallback, seed: $seed, speech_check: $speech_check
  }) AS t
  FROM clips
)
SELECT key || '_' || repeat('0', 3 - length(chunk.i::TEXT)) || chunk.i AS key,
       key AS src_key, shard, chunk.i AS i, chunk.imax AS imax,
       chunk.tstart AS tstart, chunk.tend AS tend, total_seconds, audio,
       t.text AS text, t.language AS language, t.language_prob AS language_prob,
       t.avg_logprob AS avg_logprob, t.no_speech_prob AS no_speech_prob,
       t.compression_ratio AS compression_ratio, t.truncated AS truncated,
       t.temperature AS temperature, t.suspect AS suspect,
       CASE WHEN $timestamps != 'none' THEN t.segments END AS segments,
       CASE WHEN $timestamps = 'words' THEN t.words END AS words
FROM heard
