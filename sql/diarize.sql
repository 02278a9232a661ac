-- Who speaks when: a row for each turn. `earrow export --format rttm` makes RTTM files of it.
--
-- include: diarize_parameters

WITH turns AS (
  SELECT shard, key, audio, duration(audio) AS total_seconds, unnest(diarize(audio, {
    -- include: diarize_options
  })) AS turn,
    -- include: speaker_prefix
  FROM recordings
), named AS (
  SELECT *, prefix || turn.speaker AS speaker FROM turns
)
SELECT speaker || '_' || lpad(round(turn.tstart * 1000)::BIGINT::TEXT, 9, '0') AS key, key AS src_key, shard,
       speaker, turn.tstart AS tstart, turn.tend AS tend, total_seconds,
       slice(audio, turn.tstart, turn.tend) AS audio
FROM named
