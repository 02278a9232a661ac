    model: $speaker_model, min_speakers: $min_speakers, max_speakers: $max_speakers, threshold: $speaker_threshold
