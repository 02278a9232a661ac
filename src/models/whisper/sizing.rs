//! How many windows make a batch.

use super::graphs::Blueprint;
use super::memory::Capacity;
use super::options::Style;
use crate::models::Precision;
use crate::models::device::Lane;

/// Past this, reading each window's cache dwarfs reading the weights that they share.
const ENOUGH_FOR_A_THREAD: usize = 8;
/// A card has to fill its steps' many short kernels, but each waiting window takes 3 MB of the host's.
const ENOUGH_FOR_A_CARD: usize = 64;
/// For cuBLAS, cuDNN, long prompts and word alignment.
const CARD_RESERVE: usize = 1 << 30;

#[derive(Clone, Copy)]
pub struct Sizing {
    /// One window already keeps a core's arithmetic busy. A card needs several.
    pub encoded_together: usize,
    enough: usize,
    room: usize,
}

impl Sizing {
    /// `room` is the memory that one of the lane's threads may use.
    pub fn new(blueprint: &Blueprint, lane: &Lane, room: usize) -> Self {
        let encoded_together =
            if lane.card.is_some() || blueprint.precision == Precision::F16 { 8 } else { 1 };
        if lane.card.is_none() {
            return Self { encoded_together, enough: ENOUGH_FOR_A_THREAD, room };
        }
        // The encoder holds about 12 vectors for each position, and its arena up to twice what it holds.
        let (sizes, element) = (&blueprint.sizes, blueprint.float().size());
        let encoder = encoded_together * sizes.max_source_positions * 24 * sizes.d_model * element;
        Self {
            encoded_together,
            enough: ENOUGH_FOR_A_CARD,
            room: room.saturating_sub(CARD_RESERVE + encoder),
        }
    }

    pub fn batch_size(&self, blueprint: &Blueprint, style: &Style) -> usize {
        let caches = Capacity::new(blueprint, style, 1).elements() * blueprint.float().size();
        let logits = style.strategy.width() * 12 * blueprint.sizes.vocab_size * size_of::<f32>();
        style.batch_size.unwrap_or((self.room / (caches + logits)).clamp(1, self.enough))
    }
}
