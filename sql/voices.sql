-- A row for each speaker of each recording, with their turns and their embedding. It is the input of `speakers`.
--
-- include: diarize_parameters

WITH voices AS (
  SELECT shard, key, audio, unnest(voices(audio, {
    -- include: diarize_options
  })) AS voice,
    -- include: speaker_prefix
  FROM recordings
)
SELECT prefix || voice.speaker AS key, key AS src_key, shard, prefix || voice.speaker AS speaker, voice.seconds AS seconds,
       voice.turns AS speaker_turns, voice.embedding AS voice_embedding, voice.model AS model, audio
FROM voices
