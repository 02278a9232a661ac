//! How many windows make a batch.

use super::graphs::Blueprint;
use super::options::Style;
use crate::models::Precision;
use crate::models::device::Lane;

/// Past this, reading each window's cache dwarfs reading the weights that they share.
const ENOUGH_FOR_A_THREAD: usize = 8;
/// A card has to fill its steps' many short kernels, but each waiting window takes 3 MB of the host's.
const ENOUGH_FOR_A_CARD: usize = 64;
/// For cuBLAS, cuDNN and word alignment.
const CARD_RESERVE: usize = 1 << 30;

#[derive(Clone, Copy)]
pub struct Sizing {
    /// One window already keeps a core's arithmetic busy. A card needs several.
    pub encoded_together: usize,
    enough: usize,
    room: usize,
    audio_bytes: usize,
    row_bytes: usize,
}

impl Sizing {
    /// `room` is the memory that one of the lane's threads may use.
    pub fn new(blueprint: &Blueprint, lane: &Lane, room: usize) -> Self {
        let (sizes, is_card) = (&blueprint.sizes, lane.card.is_some());
        let encoded_together = if is_card || blueprint.precision == Precision::F16 { 8 } else { 1 };
        let vector = sizes.d_model * blueprint.float().size();
        // The encoder holds about 16 vectors for each position, half of them around its widest layer.
        let working = CARD_RESERVE + encoded_together * sizes.max_source_positions * 16 * vector;
        let cached = 2 * sizes.decoder_layers * vector;
        Self {
            encoded_together,
            enough: if is_card { ENOUGH_FOR_A_CARD } else { ENOUGH_FOR_A_THREAD },
            room: if is_card { room.saturating_sub(working) } else { room },
            audio_bytes: cached * sizes.max_source_positions,
            // A step has the text's cache twice, and about eight copies of the logits.
            row_bytes: 2 * cached * sizes.max_tokens() + 8 * sizes.vocab_size * size_of::<f32>(),
        }
    }

    pub fn batch_size(&self, style: &Style) -> usize {
        let window = self.audio_bytes + style.strategy.width() * self.row_bytes;
        style.batch_size.unwrap_or((self.room / window).clamp(1, self.enough))
    }
}
