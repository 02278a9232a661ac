//! The same speaker in different recordings.

use super::clusters::Clusters;
use super::neighbours::IndexError;
use super::voice::Voice;

/// The most that is allowed for the noise of short voices. Among many strangers, one would always be within more.
const MAX_NOISE: f32 = 0.1;

/// One speaker of one recording.
pub struct CorpusVoice<'a> {
    /// Finite, and not all zeros.
    pub embedding: &'a [f32],
    /// The speech behind the embedding.
    pub seconds: f32,
    /// The recording's number, if it has other speakers too.
    pub shared_recording: Option<u32>,
}

/// A number for each of `voices`, which is the same for those of one speaker. Speakers are numbered
/// from 0 as they first come. `threshold` is the lowest cosine of two long recordings of one speaker.
///
/// The speakers of one recording stay apart. Two large clusters may still join if only a few recordings
/// have both, so that one recording in which a speaker was split does not split them in all.
pub fn cluster_voices<'a>(
    voices: impl ExactSizeIterator<Item = CorpusVoice<'a>>,
    threshold: f32,
) -> Result<Vec<usize>, IndexError> {
    let count = voices.len();
    let voices = voices.map(|voice| {
        Voice::new(voice.embedding, voice.seconds).among_others_in(voice.shared_recording)
    });
    let mut clusters = Clusters::new(voices);
    clusters.merge(
        [
            |a, b| a.average_cosine(b) - 2.0 * a.share_together(b),
            |a, b| a.cosine(b) + a.noise(b).min(MAX_NOISE) - 2.0 * a.share_together(b),
        ],
        threshold,
    )?;
    let (mut numbers, mut unused) = (vec![None; count], 0..);
    let number = |voice| {
        *numbers[clusters.cluster_of(voice)]
            .get_or_insert_with(|| unused.next().unwrap_or_default())
    };
    Ok((0..count).map(number).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::segments::Draws;

    /// `count` vectors, of `speakers` in turn. Two of one speaker have a cosine of about 0.92, and others of about 0.
    fn vectors(count: usize, speakers: usize) -> Vec<Vec<f32>> {
        let draw = |seed: usize, kind: &[u8]| {
            let mut draws = Draws::new(seed as u64, kind);
            (0..64).map(move |_| draws.uniform() as f32 - 0.5)
        };
        let vector =
            |n| draw(n % speakers, b"voice").zip(draw(n, b"noise")).map(|(a, b)| a + 0.3 * b);
        (0..count).map(|n| vector(n).collect()).collect()
    }

    fn alone(embedding: &[f32]) -> CorpusVoice<'_> {
        CorpusVoice { embedding, seconds: 30.0, shared_recording: None }
    }

    #[test]
    fn two_speakers_of_one_recording_stay_apart_however_alike() {
        let voices = [Some(0), Some(0), None]
            .map(|shared_recording| CorpusVoice { shared_recording, ..alone(&[1.0]) });
        let found = cluster_voices(voices.into_iter(), 0.85).unwrap();
        assert!(found[..2] == [0, 1] && found[2] < 2);
    }

    #[test]
    fn speakers_are_found_among_few_voices_and_through_the_index() {
        for (count, speakers) in [(0, 1), (1, 1), (60, 7), (4000, 3), (4000, 900), (2000, 2000)] {
            let vectors = vectors(count, speakers);
            let found = cluster_voices(vectors.iter().map(|vector| alone(vector)), 0.85);
            assert!(
                found.unwrap().into_iter().eq((0..count).map(|n| n % speakers)),
                "{count} of {speakers}"
            );
        }
    }

    #[test]
    fn a_chain_of_neighbours_does_not_join_its_ends() {
        let vectors = (0..10)
            .map(|n| n as f32 * 0.17)
            .map(|angle| [angle.cos(), angle.sin()])
            .collect::<Vec<_>>();
        let found = cluster_voices(vectors.iter().map(|vector| alone(vector)), 0.95).unwrap();
        assert_ne!(found[0], found[9]);
    }
}
