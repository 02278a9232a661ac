-- Standardised samples of one length, for `earrow export --format tensors`.
--
-- $length = 100000   -- samples at 16 kHz; a shorter clip gets zeros after it
-- $longer = 'split' | 'skip' | 'truncate'  -- what becomes of a longer clip: split, skip or truncate
-- $text_column = ''  -- the column of transcripts, if it is not text, txt or sentence
-- then: SELECT sum(rows) AS clips, count(*) FILTER (WHERE error = 'no row left by the query') AS skipped
-- then: FROM status

WITH windows AS (
  SELECT shard, key, audio, column($text_column, 'text', 'txt', 'sentence', '')::TEXT AS said,
         unnest(fixed_windows(audio, $length / 16000.0)) AS piece
  FROM recordings
), clips AS (
  SELECT shard, key AS src_key,
         CASE WHEN $longer = 'split' THEN key || '_' || repeat('0', 3 - length(piece.i::TEXT)) || piece.i
              ELSE key END AS key,
         -- The transcript is of the whole recording, so a piece has none.
         CASE WHEN piece.imax = 0 THEN said END AS text,
         slice(audio, piece.tstart, piece.tend) AS audio
  FROM windows
  WHERE CASE $longer WHEN 'skip' THEN piece.imax = 0 WHEN 'truncate' THEN piece.i = 0 ELSE true END
), cut AS (
  SELECT *, samples(audio, 16000) AS speech FROM clips
)
SELECT key, src_key, shard, audio, text, least(array_length(speech)::BIGINT, $length) AS length,
       -- Resampling can make a full window a sample longer.
       pad_samples(standardize(speech), $length, {truncate: true}) AS samples
FROM cut
