-- EnCodec's tokens for each recording.
--
-- $model = 'facebook/encodec_24khz'  -- a repository or a folder
-- $codebooks = 3   -- 2 is 1.5 kbit/s, and 32 is 24
-- $chunk = NULL    -- encode windows of this many samples alone, and not the recording as one stream
-- $stride = NULL   -- the samples from one window to the next
-- $keep = 'first'  -- which window's tokens an overlap gets: 'first' or 'last'

SELECT key, key AS src_key, shard, audio,
       codec_tokens(audio, {
         model: $model, codebooks: $codebooks, chunk: $chunk, stride: $stride, keep: $keep
       }) AS tokens
FROM recordings
WHERE duration(audio) > 0
