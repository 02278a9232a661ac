//! Whisper as graphs. Two hold the weights. The others reduce what those give on the device, so
//! that neither logits nor attention ever travel to the host.
//!
//! The graphs depend on the precision and not on the device, so a CPU can run those that a card gets.

mod alignment;
mod choice;
mod transformer;

use std::path::Path;

pub use self::choice::Ban;
use super::config::{AlignedLayer, Sizes};
use super::vocabulary::Vocabulary;
use crate::error::Result;
use crate::models::Precision;
use crate::models::graph::Dim::{Fixed, Named};
use crate::models::graph::{Graph, Layers, MatMul, Type, Value};
use crate::models::weights::Weights;

pub const ENCODER: &str = "encoder.onnx";
pub const DECODER: &str = "decoder.onnx";
pub const OPENING: &str = "opening.onnx";
pub const CHOICE: &str = "choice.onnx";
pub const ALIGNMENT: &str = "alignment.onnx";
pub const REORDER: &str = "reorder.onnx";
pub const COPY: &str = "copy.onnx";

/// All that decides the graphs, but for the weights.
pub struct Blueprint {
    pub sizes: Sizes,
    pub vocabulary: Vocabulary,
    pub aligned: Vec<AlignedLayer>,
    pub precision: Precision,
}

impl Blueprint {
    /// Writes the graphs into `folder`.
    pub fn build(&self, folder: &Path, weights: &Weights) -> Result<()> {
        let (many_rows, few_rows) = match self.precision {
            Precision::F32 => (MatMul::F32, MatMul::F32),
            Precision::F16 => (MatMul::F16, MatMul::F16),
            Precision::Int8 => (MatMul::Int8Rows, MatMul::Int8Blocks),
        };
        let write = |name: &str, describe: &dyn Fn(&Graph) -> Result<()>| {
            Graph::write(&folder.join(name), describe)
        };
        write(ENCODER, &|g| self.encoder(&Layers::new(g, weights, many_rows)))?;
        write(DECODER, &|g| self.decoder(&Layers::new(g, weights, few_rows)))?;
        write(OPENING, &|g| self.opening(g))?;
        write(CHOICE, &|g| self.choice(g))?;
        write(ALIGNMENT, &|g| self.alignment(g))?;
        write(REORDER, &|g| self.reorder(g))?;
        write(COPY, &|g| self.copy(g))
    }

    /// The type of activations and caches.
    pub fn float(&self) -> Type {
        self.precision.float()
    }

    /// Whether the decoder attends to the audio with the fused operator, which is a card's fastest
    /// way. On a CPU, for one query row, plain products are faster.
    fn is_fused(&self) -> bool {
        self.precision == Precision::F16
    }

    /// The shapes of each decoder layer's keys and then values of one window.
    pub fn audio_shapes(&self) -> impl Iterator<Item = [usize; 3]> + use<> {
        let Sizes { decoder_attention_heads: heads, max_source_positions: positions, .. } =
            self.sizes;
        let values = [heads, positions, self.sizes.head_width()];
        let keys = if self.is_fused() { values } else { [heads, values[2], positions] };
        [keys, values].into_iter().cycle().take(2 * self.sizes.decoder_layers)
    }

    fn audio_input<'g>(&self, g: &'g Graph, [a, b, c]: [usize; 3]) -> Value<'g> {
        g.input(self.float(), &[Named("windows"), Fixed(a), Fixed(b), Fixed(c)])
    }

    /// The shape of each decoder layer's keys, and values, of the text.
    pub fn text_shape(&self, rows: usize, tokens: usize) -> [usize; 4] {
        [rows, self.sizes.decoder_attention_heads, tokens, self.sizes.head_width()]
    }

    fn text_input<'g>(&self, g: &'g Graph) -> Value<'g> {
        let [_, heads, _, width] = self.text_shape(0, 0);
        g.input(self.float(), &[Named("rows"), Fixed(heads), Named("past"), Fixed(width)])
    }

    fn logits_input<'g>(&self, g: &'g Graph) -> Value<'g> {
        g.input(Type::F32, &[Named("rows"), Fixed(self.sizes.vocab_size)])
    }

    /// From `[batch, time, width]` to `[batch, time, heads, head width]`.
    fn split_heads<'g>(&self, x: Value<'g>) -> Value<'g> {
        let sizes = &self.sizes;
        x.reshape(&[0, 0, sizes.decoder_attention_heads as i64, sizes.head_width() as i64])
    }

    fn attention_scale(&self) -> f32 {
        (self.sizes.head_width() as f32).powf(-0.5)
    }

    /// From the row that each new row continues, and the keys and values of the text, to those of the new rows.
    fn reorder(&self, g: &Graph) -> Result<()> {
        let parents = g.input(Type::I64, &[Named("parents")]);
        for _ in self.audio_shapes() {
            g.output(self.float(), self.text_input(g).gather(0, parents));
        }
        Ok(())
    }

    /// Copies keys and values of the audio, which is the one way to do so on any device.
    fn copy(&self, g: &Graph) -> Result<()> {
        for shape in self.audio_shapes() {
            g.output(self.float(), self.audio_input(g, shape).apply("Identity"));
        }
        Ok(())
    }
}
