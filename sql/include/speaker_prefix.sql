    -- SPEAKER_00 is someone else in each recording, and two shards may have the same key.
    key || '-' || right(audio['fingerprint'], 6) || '_' AS prefix
