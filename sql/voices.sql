-- A row for each speaker of each recording, with their turns and their embedding. It is the input of `speakers`.
--
-- include: diarize_parameters

WITH voices AS (
  SELECT shard, key, audio, unnest(voices(audio, {
    -- include: diarize_options
  })) AS voice
  FROM recordings
)
SELECT key || '_' || voice.speaker AS key, key AS src_key, shard, key || '_' || voice.speaker AS speaker,
       voice.seconds AS seconds, voice.turns AS turns, voice.embedding AS embedding, voice.model AS model, audio
FROM voices
