-- Find speech and its speakers, merge it into chunks of one speaker, and transcribe those.
--
-- include: transcribe_parameters
-- $max_seconds = 28.0   -- the longest a chunk may be
-- $min_seconds = 0.0    -- shorter chunks are dropped
-- $max_gap = NULL       -- a longer pause, in seconds, starts a new chunk
-- include: diarize_parameters

WITH diarized AS (
  SELECT *, diarize(audio, {
    -- include: diarize_options
  }) AS found_turns,
    -- include: speaker_prefix
  FROM (SELECT shard, key, audio, column($language_column) AS spoken FROM recordings)
), chunks AS (
  SELECT shard, key, audio, duration(audio) AS total_seconds, spoken, prefix,
         unnest(merge_turns(
           vad(audio, {max_seconds: $max_seconds, min_word: 0.1}), found_turns,
           {max_seconds: $max_seconds, min_seconds: $min_seconds, max_gap: $max_gap}
         )) AS chunk
  FROM diarized
), clips AS (
  SELECT shard, key, total_seconds, spoken, slice(audio, chunk.tstart, chunk.tend) AS audio,
         chunk.i AS i, chunk.imax AS imax, chunk.tstart AS tstart, chunk.tend AS tend, chunk.overlap AS overlap,
         prefix || coalesce(chunk.speaker, 'SPEAKER_00') AS speaker
  FROM chunks
),
-- include: transcribe_columns
       CASE WHEN $timestamps = 'words' THEN
         assign_speakers(t.words, [{tstart: tstart, tend: tend, speaker: speaker}])
       END AS words,
       t.model AS model, speaker, overlap
FROM heard
