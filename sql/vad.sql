-- Find the speech in each recording with Silero VAD; `earrow export --derived vad` makes shards of it.
--
-- $threshold = 0.5     -- speech starts at this probability
-- $min_silence = 0.1   -- a shorter pause, in seconds, does not end a segment
-- $max_seconds = 28.0  -- longer speech is split

SELECT key, key AS src_key, shard, audio,
       vad(audio, {threshold: $threshold, min_silence: $min_silence, max_seconds: $max_seconds}) AS vad
FROM recordings
