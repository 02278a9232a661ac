//! What is known of one speaker, or of a part of their speech, and how alike two of these are.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use super::timeline::{LOCAL_SPEAKERS, Presence};

/// The mean of `s` seconds of embeddings is so noisy that its cosines are about this much over `s` too low.
const NOISE_SECONDS: f32 = 0.3;
/// What is taken off the similarity of two voices that the segmentation model always tells apart.
const CONFLICT_WEIGHT: f32 = 0.25;
/// The pairs of seconds that the segmentation model must have heard together for its word to count half.
const HALF_EVIDENCE: f32 = 2.0;

/// Some speech that is taken for one speaker's.
#[derive(Clone)]
pub struct Voice<'a> {
    /// A multiple of the sum of its unit embeddings, each times its seconds.
    vector: Cow<'a, [f32]>,
    /// The length of `vector`.
    length: f32,
    /// The length of that sum.
    sum_length: f32,
    seconds: f32,
    /// By window, how much of this speech each local speaker has.
    presence: BTreeMap<u32, [f32; LOCAL_SPEAKERS]>,
    /// The number of voices that it is made of, and those of their recordings that have other voices too.
    count: u32,
    shared_recordings: BTreeSet<u32>,
}

impl<'a> Voice<'a> {
    /// So many `seconds` of speech with this `embedding`, which is finite and not all zeros.
    pub fn new(embedding: &'a [f32], seconds: f32) -> Self {
        let length = dot(embedding, embedding).sqrt();
        Self {
            vector: embedding.into(),
            length,
            sum_length: seconds,
            seconds,
            presence: BTreeMap::new(),
            count: 1,
            shared_recordings: BTreeSet::new(),
        }
    }

    pub fn heard_in(self, presence: &[Presence]) -> Self {
        Self { presence: presence.iter().copied().collect(), ..self }
    }

    /// This voice as one of several in a `recording`.
    pub fn among_others_in(self, recording: Option<u32>) -> Self {
        Self { shared_recordings: recording.into_iter().collect(), ..self }
    }

    pub fn seconds(&self) -> f32 {
        self.seconds
    }

    /// The mean embedding, at any length.
    pub fn direction(&self) -> &[f32] {
        &self.vector
    }

    /// The mean embedding, at a length of 1.
    pub fn embedding(&self) -> Vec<f32> {
        unit(self.vector.to_vec())
    }

    /// How much of this speech each local speaker of a `window` has.
    pub fn presence_in(&self, window: u32) -> Option<&[f32; LOCAL_SPEAKERS]> {
        self.presence.get(&window)
    }

    pub fn absorb(&mut self, mut other: Self) {
        let (own, its) = (self.sum_length / self.length, other.sum_length / other.length);
        for (x, y) in self.vector.to_mut().iter_mut().zip(&*other.vector) {
            *x = *x * own + y * its;
        }
        self.length = dot(&self.vector, &self.vector).sqrt().max(f32::MIN_POSITIVE);
        (self.sum_length, self.seconds) = (self.length, self.seconds + other.seconds);
        // The smaller voice is added to the larger.
        if other.count > self.count {
            std::mem::swap(&mut self.presence, &mut other.presence);
            std::mem::swap(&mut self.shared_recordings, &mut other.shared_recordings);
        }
        self.count += other.count;
        self.shared_recordings.extend(other.shared_recordings);
        for (window, shares) in other.presence {
            let known = self.presence.entry(window).or_default();
            known.iter_mut().zip(shares).for_each(|(known, share)| *known += share);
        }
    }

    /// The cosine of the two mean embeddings.
    pub fn cosine(&self, other: &Self) -> f32 {
        dot(&self.vector, &other.vector) / self.length / other.length
    }

    /// The mean cosine of each embedding of this voice with each of the `other`.
    pub fn average_cosine(&self, other: &Self) -> f32 {
        self.cosine(other) * (self.sum_length / self.seconds) * (other.sum_length / other.seconds)
    }

    /// How much higher [`Self::cosine`] would be with much more speech, if the two are one speaker.
    pub fn noise(&self, other: &Self) -> f32 {
        NOISE_SECONDS * (self.seconds.recip() + other.seconds.recip())
    }

    /// The share of the smaller voice's recordings in which the `other` was told apart from it.
    pub fn share_together(&self, other: &Self) -> f32 {
        let together = self.shared_recordings.intersection(&other.shared_recordings).count();
        together as f32 / self.count.min(other.count) as f32
    }

    /// What [`Self::cosine`] would be with much more speech, less what the segmentation model holds against it.
    pub fn similarity(&self, other: &Self) -> f32 {
        let (few, many) =
            if self.presence.len() < other.presence.len() { (self, other) } else { (other, self) };
        let (same, different) =
            many.verdicts(few.presence.iter().map(|(&window, &shares)| (window, shares)));
        self.cosine(other) + self.noise(other)
            - CONFLICT_WEIGHT * different / (same + different + HALF_EVIDENCE)
    }

    /// The pairs of seconds, one of this voice and one of other speech, that a window gave to the
    /// same local speaker, and those that it gave to different ones.
    pub fn verdicts(&self, other: impl Iterator<Item = Presence>) -> (f32, f32) {
        let shared = other.filter_map(|(window, its)| Some((self.presence.get(&window)?, its)));
        shared.fold((0.0, 0.0), |(same, different), (own, its)| {
            let (alike, all) = (dot(own, &its), own.iter().sum::<f32>() * its.iter().sum::<f32>());
            (same + alike, different + all - alike)
        })
    }
}

/// `vector` at a length of 1, unless it has none.
pub fn unit(mut vector: Vec<f32>) -> Vec<f32> {
    let length = vector.iter().map(|x| x * x).sum::<f32>().sqrt().max(1e-12);
    vector.iter_mut().for_each(|x| *x /= length);
    vector
}

/// The dot product, summed in lanes so that it is vectorised.
fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest), mut sums) =
        (a.as_chunks::<16>(), b.as_chunks::<16>(), [0.0; 16]);
    for (a, b) in a.iter().zip(b) {
        sums = std::array::from_fn(|n| sums[n] + a[n] * b[n]);
    }
    sums.iter().sum::<f32>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f32>()
}
