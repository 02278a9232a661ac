-- Clips whose given text is not what a model hears.
--
-- $model = 'base'          -- a Whisper size, or the repository or folder of a Whisper or wav2vec2 model
-- $language = 'auto'       -- a code such as 'en', or 'auto' to detect it in each clip
-- $normalizer = 'english'  -- or 'basic', for other languages
-- $max_cer = 0.3           -- the share of characters that may differ; the model errs too
-- $text_column = ''        -- the column of transcripts, if it is not text, txt or sentence

WITH clips AS (
  SELECT shard, key, audio, column($text_column, 'text', 'txt', 'sentence', 'text') AS given_text
  FROM recordings
), heard AS (
  SELECT *, transcribe(audio, {model: $model, language: $language})['text'] AS text
  FROM clips
  WHERE given_text IS NOT NULL AND duration(audio) > 0
), compared AS (
  SELECT *, normalize_text(given_text, $normalizer) AS reference, normalize_text(text, $normalizer) AS hypothesis
  FROM heard
)
SELECT key, key AS src_key, shard, audio, given_text, text,
       cer(reference, hypothesis) AS cer, wer(reference, hypothesis) AS wer
FROM compared
WHERE cer(reference, hypothesis) > $max_cer
