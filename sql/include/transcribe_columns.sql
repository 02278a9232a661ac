-- `clips` has a row for each chunk: its `audio`, `i`, `imax`, `tstart` and `tend`, and its recording's
-- `shard`, `key`, `total_seconds` and `spoken` language.
heard AS (
  SELECT *, transcribe(audio, {
    model: $model,
    tstart: tstart,
    language: CASE WHEN $language_column = '' THEN $language ELSE spoken END,
    -- include: decode_options
  }) AS t
  FROM clips
)
SELECT key || '_' || repeat('0', 3 - length(i::TEXT)) || i AS key,
       key AS src_key, shard, i, imax, tstart, tend, total_seconds, audio,
       t.text AS text, t.language AS language, t.language_prob AS language_prob,
       t.avg_logprob AS avg_logprob, t.no_speech_prob AS no_speech_prob,
       t.compression_ratio AS compression_ratio, t.truncated AS truncated,
       t.temperature AS temperature, t.suspect AS suspect,
       CASE WHEN $timestamps != 'none' THEN t.segments END AS segments,
