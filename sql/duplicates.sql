-- Recordings whose sound an earlier one has, in whatever lossless container.

WITH ranked AS (
  SELECT shard, key, audio, sound,
         row_number() OVER copies AS copy,
         first_value(shard) OVER copies AS original_shard,
         first_value(key) OVER copies AS original_key
  FROM (SELECT shard, key, audio, audio_hash(audio) AS sound FROM recordings)
  WHERE sound IS NOT NULL
  WINDOW copies AS (PARTITION BY sound ORDER BY shard, key)
)
SELECT key, key AS src_key, shard, audio, original_key, original_shard, sound AS audio_hash
FROM ranked
WHERE copy > 1
ORDER BY shard, src_key
