//! Running batches of clips on one device, and what such a batch costs.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;

use super::config::{Config, FRAME_MULTIPLE, Head};
use super::decode::{self, Emission};
use super::graphs;
use crate::align::Frames;
use crate::audio::NemoMel;
use crate::error::{Error, Result};
use crate::nn::graph::Arithmetic;
use crate::nn::runtime::{Output, Provider, Purpose, Runtime, Session, Tensor};
use crate::nn::{Batch, BatchCost, BatchModel};

/// A packed batch is full with so many frames. By then reading the weights costs nothing, and more would only take memory.
const PACKED_FRAMES: usize = 700;
/// The most clips in a packed batch.
const PACKED_CLIPS: usize = 8;
/// The best padded batch. It takes some 7 GB, which leaves most GPUs room for the other model.
const PADDED_CLIPS: usize = 32;
/// CUDA's kernels index a tensor with 32 bits.
const MAX_ELEMENTS: usize = i32::MAX as usize;
/// How many tensors as large as the largest a graph holds at once, with the slack of its arena.
const LIVE_TENSORS: usize = 4;

/// How clips make a batch.
#[derive(Clone, Copy, PartialEq)]
pub enum Batching {
    /// End to end, on earrow's kernels.
    Packed,
    /// With others of about their length, as on a GPU.
    Padded,
    /// Alone, on ONNX Runtime's operators for the CPU, where padding would only cost time.
    Single,
}

impl Batching {
    /// In f16 the CPU does as a GPU would, so that it can stand in for one in tests.
    pub fn new(arithmetic: Arithmetic, provider: Provider) -> Self {
        match (arithmetic, provider) {
            (Arithmetic::Int8Packed, _) => Self::Packed,
            (Arithmetic::F16, _) | (_, Provider::Cuda(_)) => Self::Padded,
            _ => Self::Single,
        }
    }

    /// The cost of a batch of clips of up to so many `frames`.
    pub fn cost(self, config: &Config, frames: usize) -> BatchCost {
        let encoder = &config.encoder;
        let bytes =
            |values_per_frame: usize| LIVE_TENSORS * frames * values_per_frame * size_of::<f32>();
        let (subsampler, blocks) =
            (bytes(encoder.first_conv_width()) / 2, bytes(encoder.intermediate_size));
        let (fixed_bytes, bytes_per_input, best_size) = match self {
            Self::Packed => (subsampler, blocks, PACKED_CLIPS),
            Self::Padded => (0, subsampler + blocks, PADDED_CLIPS),
            Self::Single => (subsampler + blocks, 0, 1),
        };
        BatchCost { fixed_bytes, bytes_per_input, best_size }
    }
}

/// The features of up to 30 s.
pub struct Clip {
    /// `[time, bands]`.
    features: Vec<f32>,
    /// The encoder's frames.
    frames: usize,
    /// The frames of the longest clip that may share its batch.
    longest: usize,
}

impl Clip {
    pub fn new(config: &Config, batching: Batching, features: Vec<f32>) -> Self {
        let encoder = &config.encoder;
        let frames = (features.len() / encoder.num_mel_bins).div_ceil(encoder.subsampling_factor);
        // Padded clips go with those that are within a factor of two.
        let halvings = match batching {
            Batching::Padded => (encoder.max_frames() / frames).ilog2().min(2),
            Batching::Packed | Batching::Single => 0,
        };
        Self { features, frames, longest: encoder.max_frames() >> halvings }
    }
}

/// What the model makes of a clip.
pub enum Heard {
    /// By a CTC head.
    Frames(Frames),
    /// By a transducer.
    Tokens(Vec<Emission>),
}

/// Parakeet's graphs, as sessions on one device.
pub struct ClipRunner {
    config: Arc<Config>,
    batching: Batching,
    subsampler: Session,
    encoder: Session,
    /// A transducer's.
    step: Option<Session>,
}

/// The encoder's outputs for a batch, and each clip's rows of them.
type Encoded = (Vec<Tensor<'static>>, Vec<Range<usize>>);

impl ClipRunner {
    pub fn load(
        config: Arc<Config>,
        arithmetic: Arithmetic,
        runtime: &Runtime,
        folder: &Path,
        provider: Provider,
    ) -> Result<Self> {
        let session = |name| {
            runtime.session(&folder.join(name), provider, Purpose::Compute(arithmetic.float()))
        };
        Ok(Self {
            batching: Batching::new(arithmetic, provider),
            subsampler: session(graphs::SUBSAMPLER)?,
            encoder: session(graphs::ENCODER)?,
            step: matches!(config.head, Head::Tdt(_)).then(|| session(graphs::STEP)).transpose()?,
            config,
        })
    }

    fn encode(&self, frames: &Tensor<'_>, clips: &Tensor<'_>) -> Result<Vec<Tensor<'static>>> {
        let place = if self.step.is_some() { Output::Device } else { Output::Host };
        self.encoder.run([frames, clips], std::iter::repeat(place))
    }

    fn encode_packed(&self, clips: &[&Clip]) -> Result<Encoded> {
        let (encoder, mut values, mut rows) = (&self.config.encoder, Vec::new(), Vec::new());
        for Clip { features, frames, .. } in clips {
            let shape = [1, features.len() / encoder.num_mel_bins, encoder.num_mel_bins];
            let outputs =
                self.subsampler.run([&Tensor::lend(&shape, features)?], [Output::Host])?;
            let start = values.len() / encoder.hidden_size;
            values.extend_from_slice(outputs[0].values::<f32>()?);
            rows.push(start..start + frames);
        }
        let frames =
            Tensor::new(&[1, values.len() / encoder.hidden_size, encoder.hidden_size], values)?;
        let lengths =
            Tensor::new(&[clips.len()], clips.iter().map(|clip| clip.frames as i64).collect())?;
        Ok((self.encode(&frames, &lengths)?, rows))
    }

    fn encode_padded(&self, clips: &[&Clip]) -> Result<Encoded> {
        let (bands, factor) =
            (self.config.encoder.num_mel_bins, self.config.encoder.subsampling_factor);
        let multiple = if self.batching == Batching::Padded { FRAME_MULTIPLE } else { 1 };
        let frames =
            clips.iter().map(|clip| clip.frames).max().unwrap_or(0).next_multiple_of(multiple);
        let mask = |len: usize, own: &dyn Fn(&Clip) -> usize| {
            let rows =
                clips.iter().flat_map(|clip| (0..len).map(move |n| f32::from(n < own(clip))));
            Tensor::new(&[clips.len(), len], rows.collect())
        };
        let (time, mut features) =
            (frames * factor, vec![0.0; clips.len() * frames * factor * bands]);
        for (row, clip) in features.chunks_mut(time * bands).zip(clips) {
            row[..clip.features.len()].copy_from_slice(&clip.features);
        }
        let inputs = [
            Tensor::new(&[clips.len(), time, bands], features)?,
            mask(time, &|clip| clip.features.len() / bands)?,
        ];
        let subsampled = self.subsampler.run(&inputs, [Output::Device])?;
        let rows = (0..).step_by(frames).zip(clips).map(|(start, clip)| start..start + clip.frames);
        Ok((self.encode(&subsampled[0], &mask(frames, &|clip| clip.frames)?)?, rows.collect()))
    }

    fn decode(&self, (outputs, clips): Encoded) -> Result<Vec<Heard>> {
        match &self.config.head {
            Head::Ctc { .. } => {
                let (logprobs, tokens) = (outputs[0].numbers()?, self.config.vocab_size);
                let hop = self.config.encoder.hop() as f64 / f64::from(NemoMel::RATE);
                let frames = |rows: Range<usize>| {
                    Frames::new(
                        logprobs[rows.start * tokens..rows.end * tokens].into(),
                        tokens,
                        hop,
                    )
                };
                Ok(clips.into_iter().map(frames).map(Heard::Frames).collect())
            }
            Head::Tdt(tdt) => {
                let step = self
                    .step
                    .as_ref()
                    .ok_or_else(|| Error::internal("a transducer has no step"))?;
                Ok(decode::tdt(tdt, step, &outputs[0], clips)?
                    .into_iter()
                    .map(Heard::Tokens)
                    .collect())
            }
        }
    }
}

impl BatchModel for ClipRunner {
    type Input = Clip;
    type Output = Heard;

    fn can_share_batch(first: &Clip, other: &Clip) -> bool {
        first.longest == other.longest
    }

    fn cost(&self, first: &Clip) -> BatchCost {
        self.batching.cost(&self.config, first.longest)
    }

    fn run(&self, batch: &mut Batch<'_, Self>) -> Result<()> {
        match self.batching {
            Batching::Single => {}
            Batching::Padded => {
                let elements = batch.input(0).longest * self.config.encoder.first_conv_width();
                batch.fill(MAX_ELEMENTS / elements.max(1));
            }
            Batching::Packed => {
                batch.prepare_more();
                for len in 2..=batch.capacity() {
                    if (0..batch.len()).map(|n| batch.input(n).frames).sum::<usize>()
                        < PACKED_FRAMES
                    {
                        batch.fill(len);
                    }
                }
            }
        }
        let clips = (0..batch.len()).map(|n| batch.input(n)).collect_vec();
        let encoded = match self.batching {
            Batching::Packed => self.encode_packed(&clips)?,
            Batching::Padded | Batching::Single => self.encode_padded(&clips)?,
        };
        for (n, heard) in self.decode(encoded)?.into_iter().enumerate().rev() {
            batch.answer(n, heard);
        }
        Ok(())
    }
}
