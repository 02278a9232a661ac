//! Running the two graphs on a batch, whose rows join one by one and leave when they are done.

use std::path::Path;

use ort::value::DynValue;

use super::graphs::{DECODER, ENCODER, Sizes};
use super::vocabulary::Token;
use crate::error::Result;
use crate::models::runtime::{Input, Session, floats, input};

pub struct Network {
    sizes: Sizes,
    encoder: Session,
    decoder: Session,
}

/// What the decoder attends to. Its buffers are large, so they are kept from batch to batch.
#[derive(Default)]
pub struct Memory {
    rows: usize,
    /// Each layer's keys, then its values, of the audio.
    audio: Vec<Vec<f32>>,
    /// The same of the `tokens` tokens so far.
    text: Vec<Vec<f32>>,
    tokens: usize,
}

impl Memory {
    pub fn clear(&mut self) {
        self.audio.iter_mut().chain(&mut self.text).for_each(Vec::clear);
        (self.rows, self.tokens) = (0, 0);
    }

    /// Removes `row` and puts the last row in its place, as [`Vec::swap_remove`] does.
    pub fn swap_remove(&mut self, row: usize) {
        for tensor in self.audio.iter_mut().chain(&mut self.text) {
            let len = tensor.len() / self.rows;
            let last = tensor.len() - len;
            if row * len != last {
                tensor.copy_within(last.., row * len);
            }
            tensor.truncate(last);
        }
        self.rows -= 1;
    }
}

/// The scores of the next token, for each row.
pub struct Logits {
    tensor: DynValue,
    width: usize,
}

impl Logits {
    pub fn rows(&mut self) -> Result<std::slice::ChunksExactMut<'_, f32>> {
        Ok(self.tensor.try_extract_tensor_mut::<f32>()?.1.chunks_exact_mut(self.width))
    }
}

impl Network {
    pub fn load(folder: &Path, sizes: Sizes) -> Result<Self> {
        let encoder = Session::load(&folder.join(ENCODER))?;
        Ok(Self { sizes, encoder, decoder: Session::load(&folder.join(DECODER))? })
    }

    /// Adds a row for `features` to `memory`, which will hold at most `capacity` rows.
    ///
    /// Windows are encoded one at a time: one already keeps a core's arithmetic busy.
    pub fn encode(&self, features: &[f32], memory: &mut Memory, capacity: usize) -> Result<()> {
        let outputs = self
            .encoder
            .run(&[input(&[1, self.sizes.num_mel_bins, self.sizes.frames()], features)?])?;
        memory.audio.resize_with(outputs.len(), Vec::new);
        memory.text.resize_with(outputs.len(), Vec::new);
        for (tensor, output) in memory.audio.iter_mut().zip(&outputs) {
            let row = floats(output)?;
            tensor.reserve_exact((capacity - memory.rows) * row.len());
            tensor.extend_from_slice(row);
        }
        memory.rows += 1;
        Ok(())
    }

    /// Gives every row its next tokens: the same number each, one row after the other.
    pub fn step(&self, tokens: &[Token], memory: &mut Memory) -> Result<Logits> {
        let (sizes, rows) = (&self.sizes, memory.rows);
        let new = tokens.len() / rows;
        let tokens: Vec<i64> = tokens.iter().map(|&token| token.into()).collect();
        let positions: Vec<i64> = (memory.tokens..memory.tokens + new).map(|n| n as i64).collect();

        let mut inputs: Vec<Input<'_>> =
            vec![input(&[rows, new], &tokens)?, input(&[new], &positions)?];
        for (tensor, [a, b, c]) in memory.audio.iter().zip(sizes.audio_shapes().into_iter().cycle())
        {
            inputs.push(input(&[rows, a, b, c], tensor)?);
        }
        for tensor in &memory.text {
            inputs.push(input(
                &[rows, sizes.decoder_attention_heads, memory.tokens, sizes.head_width()],
                tensor,
            )?);
        }
        let mut outputs = self.decoder.run(&inputs)?;
        drop(inputs);

        let tensor = outputs.remove(memory.text.len());
        for (tensor, output) in memory.text.iter_mut().zip(&outputs) {
            tensor.clear();
            tensor.extend_from_slice(floats(output)?);
        }
        memory.tokens += new;
        Ok(Logits { tensor, width: sizes.vocab_size })
    }
}
