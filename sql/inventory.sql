-- Hours and recordings by shard, codec, sample rate and channels, from headers alone.
--
-- $by_shard = true  -- false sums over the shards

SELECT CASE WHEN $by_shard THEN shard END AS shard,
       coalesce(info.codec, 'unreadable') AS codec,
       info.sample_rate AS sample_rate, info.channels AS channels,
       count(*) AS recordings, sum(info.seconds) / 3600 AS hours
FROM (SELECT shard, audio_info(audio) AS info FROM recordings)
GROUP BY 1, 2, 3, 4
ORDER BY 1, 2, 3, 4
