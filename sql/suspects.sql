-- Transcripts that loop, that the model was unsure of, or that nobody could have spoken in the time.
--
-- $text_column = ''    -- the column of transcripts, if it is not text, txt or sentence
-- $max_loop = 30       -- letters in one phrase said over and over
-- $min_logprob = -1.0  -- of avg_logprob, where the input has it
-- $max_rate = 30.0     -- characters a second; English is read at about 15, and Chinese at about 4
-- $min_rate = 1.0      -- the same, for clips of 5 s or more

WITH clips AS (
  SELECT shard, key, audio, duration(audio) AS seconds,
         column($text_column, 'text', 'txt', 'sentence', 'text') AS text,
         column('', 'avg_logprob', '')::DOUBLE AS avg_logprob
  FROM recordings
), judged AS (
  SELECT *, CASE
    WHEN longest_loop(text) > $max_loop THEN 'loop'
    WHEN avg_logprob < $min_logprob THEN 'low confidence'
    WHEN length(text) > $max_rate * seconds THEN 'too fast'
    WHEN length(text) < $min_rate * seconds AND seconds >= 5 THEN 'too slow'
  END AS reason
  FROM clips
)
SELECT key, key AS src_key, shard, reason, audio, text, seconds,
       length(text) / nullif(seconds, 0) AS rate, avg_logprob
FROM judged
WHERE reason IS NOT NULL
