//! A batch's keys and values, which stay on their device from the encoder to the last token.
//!
//! The text's keys and values grow with every token. Left to ONNX Runtime's arena, each would be a little too large
//! for any block that had been freed. So they are kept here too, in two buffers: a graph reads one side and
//! writes the other.

use std::ops::Range;
use std::sync::Arc;

use super::graphs::GraphConfig;
use super::settings::DecoderSettings;
use crate::error::Result;
use crate::nn::runtime::{Buffer, Output, Session, Tensor};

/// The size of a [`KvCache`] for some batch.
#[derive(Clone, Copy)]
pub struct CacheSize {
    /// The elements of one layer's keys, or of its values, for the audio.
    audio: usize,
    /// The elements of one layer's keys, or of its values, for the text.
    text: usize,
    /// Two for each layer of the decoder.
    tensors: usize,
    /// The positions of the batch's windows. `audio` is for full ones, so that any batch can reuse it.
    positions: usize,
}

impl CacheSize {
    pub fn new(config: &GraphConfig, settings: &DecoderSettings, windows: usize) -> Self {
        const TASK_TOKENS: usize = 4;
        let dims = &config.dims;
        let tokens = settings.prompt.len() + TASK_TOKENS + dims.max_tokens();
        let [keys, values] =
            config.audio_shapes(dims.max_source_positions).map(|[a, b, c]| a * b * c);
        Self {
            positions: settings.positions(dims),
            audio: windows * keys.max(values),
            text: windows * settings.strategy.width() * tokens * dims.d_model,
            tensors: 2 * dims.decoder_layers,
        }
    }

    pub fn elements(&self) -> usize {
        self.tensors * (self.audio + 2 * self.text)
    }
}

/// One of the two buffers for the text's keys and values.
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

/// The decoder's keys and values. Reused between batches, since allocating it is slow.
pub struct KvCache {
    config: Arc<GraphConfig>,
    size: CacheSize,
    buffer: Buffer,
    /// The buffer comes from this session's arena, so dropping a `KvCache` frees it for all others.
    copier: Session,
}

impl KvCache {
    pub fn new(config: Arc<GraphConfig>, copier: Session, size: CacheSize) -> Result<Self> {
        let buffer = copier.buffer(config.float(), size.elements())?;
        Ok(Self { config, size, buffer, copier })
    }

    /// This cache for another batch, if it is large enough.
    pub fn reuse(self, size: CacheSize) -> Option<Self> {
        (size.elements() <= self.buffer.len()).then_some(Self { size, ..self })
    }

    /// Each layer's keys and then values of the audio of these `windows`, for a graph to read or write.
    ///
    /// All have the room of the batch's longest. For one window alone, `positions` may be fewer, and take its start.
    pub fn audio(
        &self,
        windows: Range<usize>,
        positions: Option<usize>,
    ) -> Result<Vec<Tensor<'_>>> {
        let rooms = self.config.audio_shapes(self.size.positions).map(|[a, b, c]| a * b * c);
        let shapes = self.config.audio_shapes(positions.unwrap_or(self.size.positions));
        let view = |n: usize| {
            let [a, b, c] = shapes[n % 2];
            self.buffer
                .view(n * self.size.audio + windows.start * rooms[n % 2], &[windows.len(), a, b, c])
        };
        (0..self.size.tensors).map(view).collect()
    }

    /// Each layer's keys and then values of a text of `tokens` tokens in each of `rows`.
    pub fn text(&self, side: Side, rows: usize, tokens: usize) -> Result<Vec<Tensor<'_>>> {
        let CacheSize { audio, text, tensors, .. } = self.size;
        let (start, shape) =
            (tensors * (audio + side as usize * text), self.config.text_shape(rows, tokens));
        (0..tensors).map(|n| self.buffer.view(start + n * text, &shape)).collect()
    }

    /// Writes the audio of the window `from`, which has so many `positions`, over that of the window `to`.
    pub fn copy(&self, from: usize, to: usize, positions: usize) -> Result<()> {
        if from != to {
            let (from, to) = (
                self.audio(from..from + 1, Some(positions))?,
                self.audio(to..to + 1, Some(positions))?,
            );
            self.copier.run(&from, to.iter().map(Output::Into))?;
        }
        Ok(())
    }
}
