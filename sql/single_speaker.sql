-- Clips for TTS in which one speaker talks alone, with text and quality.
--
-- $rttm = ''           -- files of turns, whose names for the recordings are their keys, in place of diarizing
-- $min_seconds = 1.0   -- shorter clips are dropped
-- $max_seconds = 20.0  -- a longer stretch is cut at its pauses
-- $max_gap = 0.5       -- a longer pause between one speaker's turns starts a new clip
-- $model = 'base'      -- a Whisper size, or the repository or folder of a Whisper or wav2vec2 model
-- $language = 'auto'   -- a code such as 'en', or 'auto' to detect it in each clip
-- include: diarize_parameters
-- carry: fields

WITH listed AS (
  SELECT key, array_agg({tstart: tstart, tend: tend, speaker: speaker}) AS given FROM read_rttm($rttm) GROUP BY key
), diarized AS (
  SELECT r.shard, r.key, r.audio, CASE WHEN $rttm != '' THEN given ELSE diarize(r.audio, {
    -- include: diarize_options
  }) END AS turns
  FROM listed RIGHT JOIN recordings AS r ON listed.key = r.key
), stretches AS (
  -- An overlap has no speaker, and so keeps apart the stretches on its two sides.
  SELECT shard, key, audio, unnest(merge_segments(
           flatten_turns(turns), {max_seconds: 1e6, min_seconds: $min_seconds, max_gap: $max_gap}
         )) AS solo,
    -- include: speaker_prefix
  FROM diarized
), solos AS (
  SELECT shard, key, CASE WHEN $rttm = '' THEN prefix ELSE '' END || solo.speaker AS speaker,
         solo.tstart AS start, slice(audio, solo.tstart, solo.tend) AS audio
  FROM stretches
  WHERE solo.speaker IS NOT NULL
), chunks AS (
  SELECT shard, key, speaker, start, audio, unnest(merge_segments(
           CASE WHEN duration(audio) > $max_seconds THEN vad(audio, {max_seconds: $max_seconds})
                ELSE [{tstart: 0.0, tend: duration(audio)}] END,
           {max_seconds: $max_seconds, min_seconds: $min_seconds}
         )) AS chunk
  FROM solos
), clips AS (
  SELECT shard, key, speaker, start + chunk.tstart AS tstart, start + chunk.tend AS tend,
         slice(audio, chunk.tstart, chunk.tend) AS audio
  FROM chunks
), heard AS (
  SELECT *, transcribe(audio, {model: $model, language: $language}) AS t, audio_stats(audio) AS s
  FROM clips
)
SELECT key || '_' || lpad(round(tstart * 1000)::BIGINT::TEXT, 9, '0') AS key, key AS src_key, shard,
       speaker, tstart, tend, audio, t.text AS text, t.language AS language, t.avg_logprob AS avg_logprob,
       s.loudness AS loudness, s.snr AS snr, s.clipping AS clipping, s.bandwidth AS bandwidth,
       t.model AS model
FROM heard
