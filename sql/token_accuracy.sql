-- The percentage of EnCodec's tokens that stay the same when audio is encoded in chunks.
--
-- $model = 'facebook/encodec_24khz'  -- a repository or a folder
-- $keep = 'first'  -- which window's tokens an overlap gets: 'first' or 'last'
-- then: SELECT * FROM output

WITH tokens AS (
  SELECT codec_tokens(audio, {model: $model}) AS whole,
         codec_tokens(audio, {model: $model, keep: $keep, chunk: 32000, stride: 32000}) AS a,
         codec_tokens(audio, {model: $model, keep: $keep, chunk: 32000, stride: 28800}) AS b,
         codec_tokens(audio, {model: $model, keep: $keep, chunk: 32000, stride: 25600}) AS c,
         codec_tokens(audio, {model: $model, keep: $keep, chunk: 64000, stride: 64000}) AS d,
         codec_tokens(audio, {model: $model, keep: $keep, chunk: 64000, stride: 60800}) AS e,
         codec_tokens(audio, {model: $model, keep: $keep, chunk: 64000, stride: 57600}) AS f
  FROM recordings
  WHERE duration(audio) > 0
), codebooks AS (
  SELECT unnest([1, 2, 3]) AS n, unnest(whole) AS whole,
         unnest(a) AS a, unnest(b) AS b, unnest(c) AS c, unnest(d) AS d, unnest(e) AS e, unnest(f) AS f
  FROM tokens
), frames AS (
  SELECT n, unnest(whole) AS whole,
         unnest(a) AS a, unnest(b) AS b, unnest(c) AS c, unnest(d) AS d, unnest(e) AS e, unnest(f) AS f
  FROM codebooks
)
SELECT CASE WHEN n IS NULL THEN 'full' ELSE 'code_' || n END AS codebook,
       100 * avg((a = whole)::INT) AS "chunk_32000.stride_32000",
       100 * avg((b = whole)::INT) AS "chunk_32000.stride_28800",
       100 * avg((c = whole)::INT) AS "chunk_32000.stride_25600",
       100 * avg((d = whole)::INT) AS "chunk_64000.stride_64000",
       100 * avg((e = whole)::INT) AS "chunk_64000.stride_60800",
       100 * avg((f = whole)::INT) AS "chunk_64000.stride_57600"
FROM frames
GROUP BY ROLLUP (n)
ORDER BY n NULLS FIRST
