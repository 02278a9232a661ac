//! How many windows make a batch, and the memory that it takes.

use std::sync::Arc;

use super::graphs::Blueprint;
use super::memory::Capacity;
use super::options::Style;
use crate::models::device::Lane;
use crate::models::{Precision, Room};

/// Past this, reading each window's cache dwarfs reading the weights that they share.
const ENOUGH_FOR_A_THREAD: usize = 8;
/// A card has to fill its steps' many short kernels, but each waiting window takes 3 MB of the host's.
const ENOUGH_FOR_A_CARD: usize = 64;
/// For cuBLAS, cuDNN, long prompts and word alignment.
const CARD_RESERVE: usize = 1 << 30;

/// The encoder holds about 12 vectors for each position, and its arena up to twice what it holds.
const ENCODER_VECTORS: usize = 24;

#[derive(Clone)]
pub struct Sizing {
    /// One window already keeps a core's arithmetic busy. A card needs several.
    pub encoded_together: usize,
    /// The bytes that the encoder takes for those.
    encoder: usize,
    space: Space,
}

#[derive(Clone)]
enum Space {
    /// Shared by the threads, and with other models.
    Host { room: Arc<Room>, threads: usize },
    /// The bytes that are free on it.
    Card(usize),
}

impl Sizing {
    /// `free` is that of the lane's card, if it has one.
    pub fn new(blueprint: &Blueprint, lane: &Lane, room: &Arc<Room>, free: usize) -> Self {
        let is_card = lane.card.is_some();
        let encoded_together = if is_card || blueprint.precision == Precision::F16 { 8 } else { 1 };
        // The CPU computes f16 in f32.
        let element = if is_card { blueprint.float().size() } else { size_of::<f32>() };
        let vectors = encoded_together * blueprint.sizes.max_source_positions * ENCODER_VECTORS;
        let space = match is_card {
            true => Space::Card(free.saturating_sub(CARD_RESERVE)),
            false => Space::Host { room: Arc::clone(room), threads: lane.workers.threads() },
        };
        Self { encoded_together, encoder: vectors * blueprint.sizes.d_model * element, space }
    }

    /// The bytes that the lane's batches may hold together.
    pub fn room(&self) -> usize {
        match &self.space {
            Space::Host { room, .. } => room.for_work(),
            Space::Card(free) => *free,
        }
    }

    /// The bytes of a batch of so many `windows`.
    pub fn bytes(&self, blueprint: &Blueprint, style: &Style, windows: usize) -> usize {
        self.encoder + windows * window_bytes(blueprint, style)
    }

    /// The least and the most that a thread of the CPU takes for greedy decoding.
    pub fn needs(&self, blueprint: &Blueprint) -> [usize; 2] {
        [1, ENOUGH_FOR_A_THREAD].map(|windows| self.bytes(blueprint, &Style::plain(), windows))
    }

    /// A size that is asked for is kept to on a card, which finds out what fits, and on the host if one batch of it fits.
    pub fn batch_size(&self, blueprint: &Blueprint, style: &Style) -> usize {
        let fitting =
            |room: usize| room.saturating_sub(self.encoder) / window_bytes(blueprint, style);
        match (&self.space, style.batch_size) {
            (Space::Card(_), Some(size)) => size,
            (Space::Card(free), None) => fitting(*free).clamp(1, ENOUGH_FOR_A_CARD),
            (Space::Host { .. }, Some(size)) => fitting(self.room()).clamp(1, size),
            (Space::Host { threads, .. }, None) => {
                fitting(self.room() / threads).clamp(1, ENOUGH_FOR_A_THREAD)
            }
        }
    }
}

fn window_bytes(blueprint: &Blueprint, style: &Style) -> usize {
    let caches = Capacity::new(blueprint, style, 1).elements() * blueprint.float().size();
    caches + style.strategy.width() * 12 * blueprint.sizes.vocab_size * size_of::<f32>()
}
