//! A batch's keys and values, which stay on their device from the encoder to the last token.
//!
//! The text's grow with every token. Left to ONNX Runtime's arena, each would be a little too large
//! for any block that had been freed. So they have room here too, twice: a graph reads one side and
//! writes the other.

use std::ops::Range;
use std::sync::Arc;

use super::graphs::Blueprint;
use super::options::Style;
use crate::error::Result;
use crate::models::runtime::{Buffer, Output, Session, Tensor};

/// The elements of one layer's keys, or of its values.
#[derive(Clone, Copy)]
pub struct Capacity {
    audio: usize,
    text: usize,
    tensors: usize,
    /// Of the batch's windows. There is room for full ones, so that any batch can reuse it.
    positions: usize,
}

impl Capacity {
    pub fn new(blueprint: &Blueprint, style: &Style, windows: usize) -> Self {
        const TASK_TOKENS: usize = 4;
        let sizes = &blueprint.sizes;
        let tokens = style.prompt.len() + TASK_TOKENS + sizes.max_tokens();
        let [keys, values] =
            blueprint.audio_shapes(sizes.max_source_positions).map(|[a, b, c]| a * b * c);
        Self {
            positions: style.positions(sizes),
            audio: windows * keys.max(values),
            text: windows * style.strategy.width() * tokens * sizes.d_model,
            tensors: 2 * sizes.decoder_layers,
        }
    }

    pub fn elements(&self) -> usize {
        self.tensors * (self.audio + 2 * self.text)
    }
}

/// Which of the two places of the text.
#[derive(Clone, Copy)]
pub enum Side {
    Left,
    Right,
}

impl Side {
    pub fn other(self) -> Self {
        match self {
            Self::Left => Self::Right,
            Self::Right => Self::Left,
        }
    }
}

/// It is large, so it is kept from batch to batch.
pub struct Memory {
    blueprint: Arc<Blueprint>,
    capacity: Capacity,
    buffer: Buffer,
    /// The buffer comes from this session's arena, so dropping a `Memory` frees it for all others.
    copier: Session,
}

impl Memory {
    pub fn new(blueprint: Arc<Blueprint>, copier: Session, capacity: Capacity) -> Result<Self> {
        let buffer = copier.buffer(blueprint.float(), capacity.elements())?;
        Ok(Self { blueprint, capacity, buffer, copier })
    }

    /// The same room for another batch, if it is enough.
    pub fn reuse(self, capacity: Capacity) -> Option<Self> {
        (capacity.elements() <= self.buffer.len()).then_some(Self { capacity, ..self })
    }

    /// Each layer's keys and then values of the audio of these `windows`, for a graph to read or write.
    pub fn audio(&self, windows: Range<usize>) -> Result<Vec<Tensor<'_>>> {
        let view = |(n, [a, b, c]): (usize, [usize; 3])| {
            let offset = n * self.capacity.audio + windows.start * a * b * c;
            self.buffer.view(offset, &[windows.len(), a, b, c])
        };
        let shapes = self.blueprint.audio_shapes(self.capacity.positions).into_iter().cycle();
        shapes.take(self.capacity.tensors).enumerate().map(view).collect()
    }

    /// The same of a text of `tokens` tokens in each of `rows`.
    pub fn text(&self, side: Side, rows: usize, tokens: usize) -> Result<Vec<Tensor<'_>>> {
        let Capacity { audio, text, tensors, .. } = self.capacity;
        let (start, shape) =
            (tensors * (audio + side as usize * text), self.blueprint.text_shape(rows, tokens));
        (0..tensors).map(|n| self.buffer.view(start + n * text, &shape)).collect()
    }

    /// Writes the audio of the window `from` over that of the window `to`.
    pub fn copy(&self, from: usize, to: usize) -> Result<()> {
        if from != to {
            let (from, to) = (self.audio(from..from + 1)?, self.audio(to..to + 1)?);
            self.copier.run(&from, to.iter().map(Output::Into))?;
        }
        Ok(())
    }
}
