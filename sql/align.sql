-- Cut long recordings into sentences of a text that you have: a book, a transcript or subtitles.
--
-- $text = ''            -- one file with the text of all recordings, in place of each one's own
-- $text_column = ''     -- the column with each recording's text, if it is not text
-- $language = 'auto'    -- a code such as 'en', or 'auto' to detect it in each recording
-- $model = 'base'       -- the recogniser that finds the place: a Whisper size, parakeet, a repository or a folder
-- $aligner = 'auto'     -- the model that times and checks the words; 'auto' goes by the language
-- $min_seconds = 2.0    -- a shorter sentence is joined to a neighbour
-- $max_seconds = 30.0   -- a longer sentence is cut at its punctuation
-- $min_score = 0.5      -- the score that a clip needs, unless the recogniser heard exactly its text
-- $max_cer = 0.25       -- the share of its characters that the recogniser may have heard otherwise
-- $normalizer = 'auto' | 'english' | 'basic'  -- for that comparison; 'auto' goes by the language
-- carry: fields except text, txt
-- then: WITH spans AS (
-- then:   SELECT *, CASE WHEN text_source = src_key THEN shard END AS owner FROM output
-- then: ), texts AS (
-- then:   SELECT max(text_length) - sum(greatest(text_end - greatest(text_start, reached), 0)) AS unread
-- then:   FROM (SELECT *, max(text_end) OVER (
-- then:           PARTITION BY text_source, owner ORDER BY text_start ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
-- then:         ) AS reached FROM spans)
-- then:   GROUP BY text_source, owner
-- then: )
-- then: SELECT coalesce(reason, 'kept') AS outcome, count(*) AS clips,
-- then:        round(sum(tend - tstart) / 3600, 3) AS hours, sum(text_end - text_start) AS characters
-- then: FROM output GROUP BY reason
-- then: UNION ALL SELECT 'text_not_read', NULL, NULL, sum(unread) FROM texts
-- then: ORDER BY hours DESC NULLS LAST

WITH texts AS (
  SELECT shard, key, audio, duration(audio) AS total_seconds,
         nullif(CASE WHEN $text = '' THEN column($text_column, 'text', '') ELSE (SELECT text FROM read_text($text)) END, '') AS source
  FROM recordings
), transcribed AS (
  -- A strict VAD finds the short pauses too, which are the only places where a clip may end.
  SELECT *, vad(audio, {threshold: 0.8, min_speech: 0.1, min_silence: 0.05, pad: 0, max_seconds: 1e6}) AS speech,
         CASE WHEN source IS NOT NULL THEN
           transcribe(audio, {model: $model, language: $language, timestamps: 'words', tstart: 0})
         END AS t
  FROM texts
), matched AS (
  SELECT shard, key, audio, total_seconds, t.language AS language, source IS NOT NULL AS has_text,
         unnest(match_text(t.words, source, speech, {min_seconds: $min_seconds, max_seconds: $max_seconds})) AS clip
  FROM transcribed
), clips AS (
  SELECT shard, key, total_seconds, language, has_text, clip,
         clip.tstart AS tstart, least(clip.tend, total_seconds) AS tend, slice(audio, clip.tstart, clip.tend) AS audio
  FROM matched
), heard AS (
  -- The normalisers drop what is in brackets, and know only the straight apostrophe.
  SELECT *, translate(clip.text, '’()[]<>', '''') AS given_text, clip.heard AS text,
         align(audio, clip.text, {model: $aligner, language: language, tstart: tstart}) AS aligned
  FROM clips
),
-- include: normalized_texts
, judged AS (
  SELECT *, cer(reference, hypothesis) AS cer,
         replace(reference, ' ', '') = replace(hypothesis, ' ', '')
           AND least(aligned['words'][1]['probability'], aligned['words'][-1]['probability']) > 0.05 AS is_confirmed,
         -- Where the aligner has a doubt, it is asked about the recogniser's version too.
         CASE WHEN aligned.score < 0.85 AND clip.flaw IS NULL THEN
           align(audio, clip.heard, {model: $aligner, language: language})['score']
         END AS heard_score
  FROM compared
), reasons AS (
  SELECT *, CASE
    WHEN NOT has_text THEN 'no_text'
    WHEN clip.flaw IS NOT NULL THEN clip.flaw
    WHEN tend - tstart < $min_seconds THEN 'too_short'
    -- Both models agree on other words than the text has.
    WHEN heard_score >= 0.95 THEN 'departs_from_text'
    -- A text that the recogniser heard exactly needs less of a score, if its first and last words are in the clip.
    WHEN cer <= $max_cer AND aligned.score >= CASE WHEN is_confirmed THEN $min_score / 4 ELSE $min_score END THEN NULL
    ELSE 'departs_from_text'
  END AS reason
  FROM judged
)
SELECT key || '_' || repeat('0', 3 - length(clip.i::TEXT)) || clip.i AS key,
       key AS src_key, shard, clip.i AS i, clip.imax AS imax, tstart, tend, total_seconds, audio,
       clip.text AS text, clip.heard AS heard, cer, aligned.words AS words, reason IS NULL AS keep, reason,
       aligned.score AS score, language, CASE WHEN $text = '' THEN key ELSE $text END AS text_source,
       clip.text_start AS text_start, clip.text_end AS text_end, clip.text_length AS text_length
FROM reasons
