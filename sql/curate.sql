-- From raw audio to clips that are safe to train on, each with its speaker, its confidence, and why it is not kept.
--
-- $target = 'asr' | 'tts'    -- tts also wants a clean recording with a wide band
-- $min_confidence = 0.93     -- the share of a clip's words that must be likely to be right
-- $min_seconds = 2.0         -- a shorter sentence is joined to a neighbour
-- $max_seconds = 30.0        -- a longer sentence is cut at its punctuation
-- $language = 'auto'         -- a code such as 'en', or 'auto' to detect it
-- $model = 'parakeet'        -- the recogniser that writes the labels
-- $other_model = 'auto'      -- the Whisper for the languages that Parakeet lacks
-- $second_model = 'base'     -- the Whisper that gives a second opinion
-- $use_text = true           -- take the corpus's own text where it aligns
-- $text_column = ''          -- the column with that text, if it is not text, txt or sentence
-- $drop_duplicates = true    -- keep only one of the copies of a recording
-- include: diarize_parameters
-- partition by: language
-- carry: fields
-- then: SELECT coalesce(reason, 'kept') AS outcome, count(*) AS clips, round(sum(tend - tstart) / 3600, 3) AS hours,
-- then:        round(100 - 100 * sum(confidence * cardinality(words)) / nullif(sum(cardinality(words)), 0), 1) AS expected_wer
-- then: FROM output GROUP BY reason ORDER BY reason IS NOT NULL, hours DESC, outcome

WITH listened AS (
  SELECT shard, key, audio, duration(audio) AS total_seconds,
         CASE WHEN NOT $use_text THEN NULL
              -- What a model wrote in an earlier job is not the corpus's own text.
              WHEN $text_column = '' AND column('', 'src_shard', '') IS NOT NULL AND column('', 'model', '')::TEXT != 'corpus'
                THEN column('', 'src_text', '')
              ELSE column($text_column, 'text', 'txt', 'sentence', '') END AS source,
         vad(audio, {min_silence: 0.4, pad: 0.5, min_word: 0.1}) AS speech,
    -- include: speaker_prefix
  FROM recordings
), diarized AS (
  SELECT *, audio_sketch(audio) AS sketch, voices(audio, {
    -- include: diarize_options
  }) AS voices
  FROM listened
  WHERE cardinality(speech) > 0
), chunks AS (
  -- Only the first chunk gets what the second query compares recordings by.
  SELECT shard, key, audio, total_seconds, source, prefix, unnest([{sketch: sketch, voices: voices}]) AS sound,
         unnest(merge_turns(speech, voices, {max_gap: 1})) AS chunk
  FROM diarized
), transcribed AS (
  -- A strict VAD finds the short pauses too, which are the only places where a clip may end.
  SELECT *, vad(slice(audio, chunk.tstart, chunk.tend), {
              threshold: 0.8, min_speech: 0.1, min_silence: 0.05, pad: 0, max_seconds: 1e6, tstart: chunk.tstart
            }) AS speech,
         transcribe(slice(audio, chunk.tstart, chunk.tend), {
           model: $model, other_model: $other_model, language: $language, timestamps: 'words', tstart: chunk.tstart
         }) AS t
  FROM chunks
), sentences AS (
  SELECT shard, key, audio, total_seconds, prefix, sound, chunk, t,
         chunk.tstart > 0 AND speech[1]['tstart'] < chunk.tstart + 0.07 AS starts_in_speech,
         chunk.tend < total_seconds - 0.03 AND speech[-1]['tend'] > chunk.tend - 0.07 AS ends_in_speech,
         unnest(cut_sentences(
           t.words, source, CASE WHEN cardinality(speech) > 0 THEN speech ELSE [{tstart: chunk.tstart, tend: chunk.tend}] END,
           {min_seconds: $min_seconds, max_seconds: $max_seconds}
         )) AS clip
  FROM transcribed
), clips AS (
  SELECT * EXCEPT (audio), slice(audio, tstart, tend) AS audio, t.language AS language,
         CASE WHEN t.language = 'en' THEN wer(normalize_text(clip.given, 'english'), normalize_text(clip.heard, 'english'))
              ELSE wer(normalize_text(clip.given), normalize_text(clip.heard)) END AS departure
  FROM (SELECT *, greatest(clip.tstart, chunk.tstart) AS tstart, least(clip.tend, chunk.tend) AS tend FROM sentences)
), aligned AS (
  SELECT *, audio_stats(audio) AS stats, speech_quality(audio, {windows: 'all'}) AS quality,
         coverage(chunk.overlaps, tstart, tend) AS overlap,
         CASE WHEN departure <= 0.5 THEN align(audio, clip.given, {language: language, tstart: tstart}) END AS fit
  FROM clips
), labelled AS (
  -- That the model heard the same proves nothing of what is in brackets, or of speech that it left out.
  SELECT *, coalesce(fit.score >= 0.5 OR (departure = 0 AND clip.given !~ '[\[(<]' AND clip.unheard < 0.3), false) AS is_given
  FROM aligned
), doubted AS (
  -- A second opinion hardly ever sinks a clip that Parakeet is sure of. Whisper is sure of its errors too.
  SELECT *, CASE WHEN NOT is_given AND clip.heard != ''
                  AND (t.no_speech_prob IS NOT NULL OR 1 - cross_check(clip.words, NULL)['confidence'] > (1 - $min_confidence) / 4) THEN
           transcribe(audio, {model: $second_model, language: language, fallback: false, speech_check: false})
         END AS other
  FROM labelled
), checked AS (
  SELECT *, cross_check(clip.words, CASE WHEN other.model != t.model THEN other.text END) AS verdict FROM doubted
), judged AS (
  SELECT *, row_number() OVER recording - 1 AS i, count(*) OVER recording - 1 AS imax,
         CASE WHEN is_given THEN 1 - departure * (1 - fit.score)
              ELSE verdict.confidence * power(1 - clip.unheard / greatest(tend - tstart, clip.unheard, 1e-3), 2) END AS confidence,
         CASE WHEN clip.flaw IS NOT NULL THEN clip.flaw
              WHEN tend - tstart < $min_seconds THEN 'too_short'
              WHEN overlap * (tend - tstart) > CASE $target WHEN 'tts' THEN 0 ELSE 0.25 END THEN 'overlap'
              WHEN (tstart = chunk.tstart AND starts_in_speech) OR (tend = chunk.tend AND ends_in_speech) THEN 'no_pause'
              WHEN stats.clipping > CASE $target WHEN 'tts' THEN 0.001 ELSE 0.01 END THEN 'clipping'
              WHEN $target = 'tts' AND stats.bandwidth < 6000 THEN 'narrow_band'
              WHEN t.suspect AND NOT is_given THEN 'suspect'
              WHEN stats.snr < 10 OR quality.overall < CASE $target WHEN 'tts' THEN 3 ELSE 1.5 END THEN 'noise'
         END AS flaw,
         prefix || coalesce(chunk.speaker, 'SPEAKER_00') AS voice
  FROM checked
  WINDOW recording AS (PARTITION BY shard, key ORDER BY tstart ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)
)
SELECT key || '_' || repeat('0', 3 - length(i::TEXT)) || i AS key,
       key AS src_key, shard, i::BIGINT AS i, imax, tstart, tend, total_seconds, audio,
       CASE WHEN is_given THEN clip.given ELSE clip.heard END AS text, language, t.language_prob AS language_prob,
       t.avg_logprob AS avg_logprob, t.no_speech_prob AS no_speech_prob, t.compression_ratio AS compression_ratio,
       t.truncated AS truncated, t.temperature AS temperature, t.suspect AND NOT is_given AS suspect,
       CASE WHEN is_given THEN fit.words ELSE verdict.words END AS words,
       CASE WHEN is_given THEN 'corpus' ELSE t.model END AS model,
       voice AS speaker, confidence, flaw IS NULL AND confidence >= $min_confidence AS keep,
       coalesce(flaw, CASE WHEN confidence < $min_confidence THEN 'low_confidence' END) AS reason,
       NULL::TEXT AS duplicate_of, overlap, quality.overall AS quality, stats.snr AS snr,
       stats.clipping AS clipping, stats.bandwidth AS bandwidth,
       {voice: voice, flaw: flaw, sound: CASE WHEN i = 0 THEN sound END} AS _signature
FROM judged;

-- Once all recordings are done: one name for each speaker, and one of the copies of each recording.
WITH clips AS (
  SELECT shard, src_key, key, speaker, reason, duplicate_of, _signature['voice'] AS voice,
         coalesce(_signature['flaw'], CASE WHEN confidence < $min_confidence THEN 'low_confidence' END) AS own_reason
  FROM output
), voices AS (
  SELECT shard, src_key, regexp_replace(_signature['voice'], 'SPEAKER_\d+$', '') AS prefix,
         unnest(_signature['sound']['voices']) AS found
  FROM output WHERE i = 0
), clustered AS (
  SELECT shard, prefix || found['speaker'] AS voice, cluster_voices(
           found['embedding'], found['seconds'], CASE WHEN found['model'] != 'ge2e' THEN 0.5 END, shard || '/' || src_key
         ) OVER (ORDER BY shard, prefix || found['speaker']) AS cluster
  FROM voices
), speakers AS (
  SELECT shard, voice, min(voice) OVER (PARTITION BY cluster) AS name FROM clustered WHERE cluster IS NOT NULL
), usable AS (
  SELECT shard, src_key, bool_or(own_reason IS NULL) AS is_usable FROM clips GROUP BY shard, src_key
), copies AS (
  -- The copy that stays is one outside the training split, with a clip to keep; then the longest, in the largest file.
  SELECT shard, src_key, first_copy(_signature['sound']['sketch'], src_key) OVER (
           ORDER BY coalesce(column('', 'split', '')::TEXT ~* '^(test|dev|eval|val(id|idation)?([^a-z]|$))', false) DESC,
                    is_usable DESC, round(total_seconds) DESC, audio['size'] DESC, shard, src_key
         ) AS original
  FROM usable JOIN output USING (shard, src_key) WHERE i = 0
), revised AS (
  SELECT c.*, coalesce(name, c.voice) AS new_speaker,
         CASE WHEN original IS NOT NULL AND $drop_duplicates THEN 'duplicate' ELSE own_reason END AS new_reason
  FROM speakers AS s RIGHT JOIN (SELECT * FROM copies JOIN clips USING (shard, src_key)) AS c ON s.shard = c.shard AND s.voice = c.voice
)
SELECT shard, src_key, key, new_speaker AS speaker, new_reason IS NULL AS keep, new_reason AS reason, original AS duplicate_of
FROM revised
WHERE new_speaker != speaker OR (new_reason IS DISTINCT FROM reason) OR (original IS DISTINCT FROM duplicate_of)
ORDER BY shard, src_key
