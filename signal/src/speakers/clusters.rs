//! Agglomerative clustering of voices.
//!
//! It has two stages. Average linkage, with a cautious threshold, makes groups that are each of one
//! speaker. Their mean embeddings have lost most of their noise, and are joined by [`Voice::similarity`].
//! That holds for noisy and narrow-band speech better than any one threshold of the first stage does.

use std::collections::BinaryHeap;

use itertools::Itertools;

use super::neighbours::{IndexError, near_pairs};
use super::voice::Voice;

/// The first stage's threshold, as a share of the second's.
const FIRST_STAGE: f32 = 0.87;

/// Voices that are being merged.
pub(super) struct Clusters<'a> {
    /// A cluster is at the index of one of its voices.
    clusters: Vec<Option<Voice<'a>>>,
    /// For each voice, another in its cluster. Following these leads to the cluster's index.
    parents: Vec<u32>,
}

impl<'a> Clusters<'a> {
    /// Each voice as a cluster of its own.
    pub fn new(voices: impl Iterator<Item = Voice<'a>>) -> Self {
        let clusters = voices.map(Some).collect_vec();
        Self { parents: (0..clusters.len() as u32).collect(), clusters }
    }

    /// Runs both stages.
    pub fn merge(&mut self, threshold: f32) -> Result<(), IndexError> {
        self.merge_by(Voice::average_cosine, FIRST_STAGE * threshold, 1)?;
        self.merge_by(Voice::similarity, threshold, 1)
    }

    /// Merges the pair with the highest `score`, again and again, until that is under `threshold` or only the `fewest` are left.
    pub fn merge_by(
        &mut self,
        score: fn(&Voice<'a>, &Voice<'a>) -> f32,
        threshold: f32,
        fewest: usize,
    ) -> Result<(), IndexError> {
        let mut fresh = self.iter().map(|(index, _)| index).collect_vec();
        let mut count = fresh.len();
        // A cluster that has grown has new neighbours, so those that have are looked at again.
        while fresh.len() > 1 && count > fewest {
            let (mut pairs, mut grown) = (BinaryHeap::new(), Vec::new());
            let vectors = fresh.iter().map(|&index| self.voice(index).direction()).collect_vec();
            near_pairs(&vectors, |a, b| {
                let score = score(self.voice(fresh[a]), self.voice(fresh[b]));
                pairs.extend(
                    (score >= threshold).then(|| (rank(score), fresh[a] as u32, fresh[b] as u32)),
                );
            })?;
            while let Some((known, a, b)) = pairs.pop().filter(|_| count > fewest) {
                let (a, b) = (self.cluster_of(a as usize), self.cluster_of(b as usize));
                // A pair's score is brought up to date only when its turn comes.
                match (a != b).then(|| score(self.voice(a), self.voice(b))) {
                    Some(now) if rank(now) >= known => {
                        self.join(a, b);
                        grown.push(a);
                        count -= 1;
                    }
                    Some(now) if now >= threshold => pairs.push((rank(now), a as u32, b as u32)),
                    _ => {}
                }
            }
            fresh =
                grown.into_iter().map(|voice| self.cluster_of(voice)).sorted().dedup().collect();
        }
        Ok(())
    }

    /// The index of the cluster that has the voice at `index`.
    pub fn cluster_of(&mut self, mut index: usize) -> usize {
        while self.parents[index] as usize != index {
            self.parents[index] = self.parents[self.parents[index] as usize];
            index = self.parents[index] as usize;
        }
        index
    }

    pub fn into_voices(self) -> impl Iterator<Item = Voice<'a>> {
        self.clusters.into_iter().flatten()
    }

    fn iter(&self) -> impl Iterator<Item = (usize, &Voice<'a>)> {
        self.clusters.iter().enumerate().filter_map(|(index, voice)| Some((index, voice.as_ref()?)))
    }

    fn voice(&self, cluster: usize) -> &Voice<'a> {
        self.clusters[cluster].as_ref().expect("a cluster's index has its voice")
    }

    fn join(&mut self, kept: usize, other: usize) {
        self.parents[other] = kept as u32;
        if let (Some(other), Some(kept)) = (self.clusters[other].take(), &mut self.clusters[kept]) {
            kept.absorb(other);
        }
    }
}

/// An integer that sorts as `score` does.
fn rank(score: f32) -> i32 {
    (score * 1e7) as i32
}

/// A number for each of `voices`, which is the same for those of one speaker. Speakers are numbered
/// from 0 as they first come.
///
/// A voice is an embedding, which is finite and not all zeros, and the seconds of speech behind it.
/// `threshold` is the lowest cosine of two long recordings of one speaker.
pub fn cluster_voices<'a>(
    voices: impl Iterator<Item = (&'a [f32], f32)>,
    threshold: f32,
) -> Result<Vec<usize>, IndexError> {
    /// A shorter voice gets no more allowance for its noise. Among thousands, a stranger would always be within it.
    const MIN_SECONDS: f32 = 3.0;
    let mut clusters = Clusters::new(
        voices.map(|(embedding, seconds)| Voice::new(embedding, seconds.max(MIN_SECONDS))),
    );
    clusters.merge(threshold)?;
    let count = clusters.parents.len();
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

    #[test]
    fn speakers_are_found_among_few_voices_and_through_the_index() {
        for (count, speakers) in [(0, 1), (1, 1), (60, 7), (4000, 3), (4000, 900), (2000, 2000)] {
            let vectors = vectors(count, speakers);
            let found = cluster_voices(vectors.iter().map(|vector| (&vector[..], 30.0)), 0.85);
            assert!(
                found.unwrap().into_iter().eq((0..count).map(|n| n % speakers)),
                "{count} of {speakers}"
            );
        }
    }

    #[test]
    fn a_chain_of_neighbours_does_not_join_its_ends() {
        let vectors =
            (0..10).map(|n| n as f32 * 0.17).map(|angle| [angle.cos(), angle.sin()]).collect_vec();
        let found = cluster_voices(vectors.iter().map(|vector| (&vector[..], 30.0)), 0.95).unwrap();
        assert_ne!(found[0], found[9]);
    }
}
