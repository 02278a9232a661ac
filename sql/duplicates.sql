-- Recordings whose sound an earlier one has: exactly, or after lossy coding, trimming or a change of level.
--
-- $exact = false  -- only those with the very same samples

WITH heard AS (
  SELECT shard, key, audio, {shard: shard, key: key} AS name, audio_hash(audio) AS sound,
         CASE WHEN NOT $exact THEN audio_sketch(audio) END AS sketch
  FROM recordings
), alike AS (
  SELECT shard, key, audio, name, sound, first_copy(sketch, name) OVER (ORDER BY shard, key) AS first_similar
  FROM heard
  WHERE sound IS NOT NULL
), same AS (
  SELECT *, row_number() OVER copies > 1 AS exact, first_value(name) OVER copies AS first_same
  FROM alike
  WINDOW copies AS (PARTITION BY sound ORDER BY shard, key)
), copies AS (
  SELECT *, CASE WHEN exact THEN first_same ELSE first_similar END AS original FROM same
)
SELECT key, key AS src_key, shard, audio, original['key'] AS original_key, original['shard'] AS original_shard,
       sound AS audio_hash, exact
FROM copies
WHERE original IS NOT NULL
ORDER BY shard, src_key
