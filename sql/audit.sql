-- Check a labelled corpus: each clip's text against what is heard, its level, and copies of it. `earrow report` shows the result.
--
-- $model = 'base'          -- a Whisper size, parakeet, or a recogniser's repository or folder
-- $language = 'auto'       -- a code such as 'en', or 'auto' to detect it in each clip
-- $normalizer = 'auto' | 'english' | 'basic'  -- 'auto' goes by each clip's language
-- $max_cer = 0.3           -- the share of characters that may differ; the model errs too
-- $max_clipping = 0.001    -- the share of samples that may be clipped
-- $text_column = ''        -- the column of transcripts, if it is not text, txt or sentence
-- then: SELECT coalesce(reason, 'sound') AS finding, count(*) AS clips FROM output GROUP BY reason ORDER BY reason NULLS FIRST
WITH clips AS (
  SELECT shard, key, audio, audio_stats(audio) AS stats, audio_info(audio) AS info,
         column($text_column, 'text', 'txt', 'sentence', '')::TEXT AS given_text, column('', 'language', '')::TEXT AS given_language,
         column('', 'speaker', '')::TEXT AS speaker, column('', 'split', '')::TEXT AS split
  FROM recordings
), measured AS (
  SELECT *, coalesce(stats.peak < -60, true) AS is_silent, regexp_like(given_text, '\S') AS has_text FROM clips
), transcribed AS (
  SELECT *, CASE WHEN has_text AND NOT is_silent THEN transcribe(audio, {model: $model, language: $language}) END AS t
  FROM measured
), heard AS (
  SELECT *, t.text AS text, coalesce(given_language, t.language) AS language FROM transcribed
),
-- include: normalized_texts
, judged AS (
  SELECT *, CASE WHEN is_silent THEN 'silent' WHEN NOT has_text THEN 'empty_text'
                 WHEN cer(reference, hypothesis) > $max_cer THEN 'mismatch'
                 WHEN stats.clipping > $max_clipping THEN 'clipped' END AS flaw
  FROM compared
)
SELECT key, key AS src_key, shard, audio, info.seconds AS seconds, info.sample_rate AS sample_rate, given_text, text, language,
       speaker, split, wer(reference, hypothesis) AS wer, cer(reference, hypothesis) AS cer,
       stats.peak AS peak, stats.clipping AS clipping, flaw IS NULL AS keep, flaw AS reason,
       NULL::TEXT AS duplicate_of, NULL::TEXT AS duplicate_split,
       {flaw: flaw, hash: CASE WHEN NOT is_silent THEN audio_hash(audio) END, sketch: CASE WHEN NOT is_silent THEN audio_sketch(audio) END} AS _signature
FROM judged;

-- Once all clips are done: of the copies of a sound, the one that stays is outside the training split.
WITH ranked AS (
  SELECT shard, src_key, key, reason, duplicate_of, _signature['hash'] AS hash, _signature['sketch'] AS sketch,
         {key: key, split: split} AS name,
         -- A corpus with no transcripts at all has no empty ones.
         CASE WHEN given_text IS NULL AND count(given_text) OVER () > 0 THEN coalesce(nullif(_signature['flaw'], 'clipped'), 'empty_text')
              ELSE _signature['flaw'] END AS flaw,
         row_number() OVER (ORDER BY coalesce(split ~* '^(test|dev|eval|val(id|idation)?([^a-z]|$))', false) DESC, shard, key) AS place
  FROM output
), copies AS (
  SELECT *, CASE WHEN hash IS NOT NULL AND row_number() OVER same > 1 THEN first_value(name) OVER same
                 ELSE first_copy(sketch, name) OVER (ORDER BY place) END AS original
  FROM ranked
  WINDOW same AS (PARTITION BY hash ORDER BY place)
), revised AS (
  SELECT *, coalesce(flaw, CASE WHEN original IS NOT NULL THEN 'duplicate' END) AS new_reason FROM copies
)
SELECT shard, src_key, key, new_reason IS NULL AS keep, new_reason AS reason,
       CASE WHEN original IS NOT NULL THEN original['key'] END AS duplicate_of,
       CASE WHEN original IS NOT NULL THEN original['split'] END AS duplicate_split
FROM revised
WHERE (new_reason IS DISTINCT FROM reason) OR original IS NOT NULL OR duplicate_of IS NOT NULL
