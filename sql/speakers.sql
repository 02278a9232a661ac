-- Give the same voice the same `speaker` in all recordings. For a large corpus, run it on a job of `voices`.
--
-- $threshold = NULL     -- the cosine from which voices of two recordings are one speaker; 0.85 for ge2e, and else 0.5
-- include: diarize_parameters
-- then: SELECT count(DISTINCT speaker) AS speakers, count(DISTINCT (shard, src_key)) AS recordings,
-- then:        round(sum(seconds) / 3600, 3) AS hours
-- then: FROM output

WITH given AS (
  -- The rows of a job of `voices` or `speakers` have these columns, and are not diarized again.
  SELECT shard, key, audio, column('', 'speaker_turns', '') AS turns, column('', 'voice_embedding', '') AS embedding,
         column('', 'src_shard', '') AS src_shard, column('', 'src_key', '') AS src_key,
         column('', 'model', '') AS model, column('', 'seconds', '') AS seconds
  FROM recordings
), diarized AS (
  SELECT shard, key, audio, unnest(voices(audio, {
    -- include: diarize_options
  })) AS found,
    -- include: speaker_prefix
  FROM given
  WHERE turns IS NULL
), voices AS (
  SELECT shard, key AS src_key, prefix || found['speaker'] AS voice, found['seconds'] AS seconds,
         found['turns'] AS turns, found['embedding'] AS embedding, found['model'] AS model, audio
  FROM diarized
  UNION ALL
  SELECT src_shard, src_key::TEXT, key, seconds::DOUBLE, turns, embedding, model::TEXT, audio FROM given WHERE turns IS NOT NULL
), clustered AS (
  SELECT *, cluster_voices(
           embedding, seconds, coalesce($threshold, CASE WHEN model != 'ge2e' THEN 0.5 END), shard || '/' || src_key
         ) OVER (ORDER BY shard, voice)::TEXT AS number
  FROM voices
)
-- One who never talks alone has no embedding, and keeps the name that they have in their recording.
SELECT voice AS key, src_key, shard, coalesce('speaker_' || repeat('0', 6 - length(number)) || number, voice) AS speaker,
       seconds, turns AS speaker_turns, embedding AS voice_embedding, model, audio
FROM clustered
