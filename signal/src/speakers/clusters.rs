//! Agglomerative clustering of voices.
//!
//! It has two stages. Average linkage, with a cautious threshold, makes groups that are each of one
//! speaker. Their mean embeddings have lost most of their noise, and are joined by their cosine.
//! That holds for noisy and narrow-band speech better than any one threshold of the first stage does.

use std::collections::BinaryHeap;

use itertools::Itertools;

use super::neighbours::{IndexError, near_pairs};
use super::voice::Voice;

/// The first stage's threshold, as a share of the second's.
const FIRST_STAGE: f32 = 0.87;

/// How alike two voices are, on the scale of a cosine.
type Score<'a> = fn(&Voice<'a>, &Voice<'a>) -> f32;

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

    /// Runs both stages, each with its score.
    pub fn merge(
        &mut self,
        [first, second]: [Score<'a>; 2],
        threshold: f32,
    ) -> Result<(), IndexError> {
        self.merge_by(first, FIRST_STAGE * threshold, 1)?;
        self.merge_by(second, threshold, 1)
    }

    /// Merges the pair with the highest `score`, again and again, until that is under `threshold` or only the `fewest` are left.
    pub fn merge_by(
        &mut self,
        score: Score<'a>,
        threshold: f32,
        fewest: usize,
    ) -> Result<(), IndexError> {
        let mut fresh = self.clusters.iter().positions(Option::is_some).collect_vec();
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
