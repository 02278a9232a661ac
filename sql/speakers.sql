-- Give the same voice the same `speaker` in all recordings. For a large corpus, run it on a job of `voices`.
--
-- $threshold = NULL     -- the cosine from which voices of two recordings are one speaker; 0.85 for ge2e, and else 0.5
-- include: diarize_parameters
-- then: SELECT count(DISTINCT speaker) AS speakers, count(DISTINCT (shard, src_key)) AS recordings,
-- then:        round(sum(seconds) / 3600, 3) AS hours
-- then: FROM output

WITH given AS (
  SELECT shard, key, audio, column('', 'embedding', '') AS embedding, column('', 'turns', '') AS turns,
         column('', 'model', '')::TEXT AS model, column('', 'seconds', '')::DOUBLE AS seconds,
         column('', 'src_shard', '') AS src_shard, column('', 'src_key', '') AS src_key
  FROM recordings
), voices AS (
  SELECT src_shard AS shard, src_key, key AS voice, seconds, turns, embedding, model, audio
  FROM given
  WHERE turns IS NOT NULL
  UNION ALL
  SELECT shard, key, key || '_' || found['speaker'], found['seconds'], found['turns'], found['embedding'],
         found['model'], audio
  FROM (
    SELECT shard, key, audio, unnest(voices(audio, {
    -- include: diarize_options
    })) AS found
    FROM given
    WHERE turns IS NULL
  )
), clustered AS (
  SELECT *, cluster_voices(embedding, seconds, coalesce($threshold, CASE WHEN model != 'ge2e' THEN 0.5 END))
           OVER (ORDER BY shard, voice)::TEXT AS number
  FROM voices
)
-- One who never talks alone has no embedding, and keeps the name that they have in their recording.
SELECT voice AS key, src_key, shard,
       coalesce('speaker_' || repeat('0', 6 - length(number)) || number, voice) AS speaker, seconds, turns, audio
FROM clustered
