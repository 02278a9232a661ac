//! EnCodec's tokens, for a whole clip in constant memory or for chunks that are each encoded alone.

mod graph;
mod padding;

use std::path::PathBuf;
use std::sync::Arc;

use itertools::izip;

use self::graph::Config;
use self::padding::CausalConv;
use super::family::{Family, Open};
use crate::error::Result;
use crate::nn::graph::{Layers, MatMul};
use crate::nn::runtime::Tensor;
use crate::nn::{
    Checkpoint, GraphRunner, Lazy, Loadable, Loader, ModelId, ModelRequest, PlacedModel, Precision,
    Probe, TrialOutput, check_length,
};

pub const FAMILY: Family = Family {
    name: "EnCodec",
    short_names: &[],
    includes: |checkpoint| checkpoint.has_model_type("encodec"),
    open: Open::Other(|loader, name| Ok(Encodec::open(loader, name, Encodec::CODEBOOKS, &[])?)),
};

/// The memory that a run takes, mostly for the first layers' windows at the full rate.
const BYTES_PER_SAMPLE: usize = 1000;
/// The frames of a stream that are encoded at a time. Its widest layer then takes 18 MB.
const PIECE_FRAMES: usize = 150;

/// A clip's tokens, frame after frame, each with a token from every codebook.
pub type Tokens = Vec<i32>;

/// Windows that are each encoded alone. Both lengths are in samples, and are whole frames.
#[derive(Clone, Copy)]
pub struct Chunking {
    pub chunk: usize,
    pub stride: usize,
    /// Whether the later of two windows gives the frames that they share.
    pub keep_last: bool,
}

pub struct Encodec {
    model: PlacedModel,
    config: Config,
    codebooks: usize,
    runner: Lazy<GraphRunner>,
}

impl Encodec {
    /// How many codebooks are used unless more are asked for.
    pub const CODEBOOKS: usize = 3;

    /// Opens the first `codebooks` of the model `name`. Its tokens are for training on, so it always runs in f32.
    pub fn open(
        loader: &Loader,
        name: &str,
        codebooks: usize,
        pinned: &[ModelId],
    ) -> Result<Arc<Self>> {
        let request =
            ModelRequest { name, precision: Some(Precision::F32), variant: codebooks, pinned };
        loader.open(request, |model| {
            if !(FAMILY.includes)(&model.checkpoint)? {
                return Err(model.checkpoint.is_not("an EnCodec"));
            }
            let config = Config::load(&model.checkpoint)?;
            Ok(Arc::new(Self { model, config, codebooks, runner: Lazy::new() }))
        })
    }

    pub fn rate(&self) -> u32 {
        self.config.sampling_rate
    }

    /// The samples in a frame.
    pub fn hop(&self) -> usize {
        self.config.hop()
    }

    pub fn codebooks(&self) -> usize {
        self.codebooks
    }

    /// Starts on a clip. It is encoded in pieces if it `is_streamed`, with the same result.
    pub fn stream(&self, is_streamed: bool) -> Result<Stream> {
        let (convolutions, width) = (self.config.convolutions(), self.config.lstm_width());
        let carried = convolutions.iter().map(|conv| vec![0.0; conv.carried() * conv.channels]);
        Ok(Stream {
            runner: self.runner()?,
            states: carried
                .chain(vec![vec![0.0; width]; 2 * self.config.num_lstm_layers])
                .collect(),
            convolutions,
            piece: if is_streamed { PIECE_FRAMES * self.hop() } else { usize::MAX },
            rate: self.rate(),
            done: 0,
            waiting: Vec::new(),
            tokens: Vec::new(),
        })
    }

    /// The tokens of `samples`, from windows that are each encoded alone.
    pub fn chunked(&self, samples: &[f32], chunking: Chunking) -> Result<Tokens> {
        let Chunking { chunk, stride, keep_last } = chunking;
        let mut tokens = Tokens::new();
        for start in (0..(samples.len() + stride).saturating_sub(chunk).max(1)).step_by(stride) {
            let mut stream = self.stream(true)?;
            stream.push(&samples[start..samples.len().min(start + chunk)])?;
            let first = start / self.hop() * self.codebooks;
            if keep_last {
                tokens.truncate(first);
            }
            tokens.extend(stream.finish()?.into_iter().skip(tokens.len() - first));
        }
        Ok(tokens)
    }

    fn runner(&self) -> Result<Arc<GraphRunner>> {
        self.runner.get_or_load(|| GraphRunner::load(&self.model, &self.build()?))
    }
}

impl Loadable for Encodec {
    fn id(&self) -> &ModelId {
        &self.model.id
    }

    fn build(&self) -> Result<PathBuf> {
        self.model.cached_graph(
            &format!("-{}", self.codebooks),
            Checkpoint::weight_files,
            |g, weights| {
                self.config.describe(&Layers::new(g, weights, MatMul::F32), self.codebooks)
            },
        )
    }

    fn load(&self) -> Result<()> {
        self.runner().map(drop)
    }
}

impl Probe for Encodec {
    /// Only the first codebook's tokens count: each later one magnifies the rounding before it.
    fn probe(self: Arc<Self>, samples: Vec<f32>) -> Result<TrialOutput> {
        let mut stream = self.stream(true)?;
        stream.push(&samples)?;
        Ok(TrialOutput::Tokens(stream.finish()?.into_iter().step_by(self.codebooks).collect()))
    }
}

/// Carries the state of the convolutions and the LSTM through one clip.
pub struct Stream {
    runner: Arc<GraphRunner>,
    convolutions: Vec<CausalConv>,
    states: Vec<Vec<f32>>,
    piece: usize,
    rate: u32,
    /// The samples that have been encoded.
    done: usize,
    waiting: Vec<f32>,
    tokens: Tokens,
}

impl Stream {
    pub fn push(&mut self, samples: &[f32]) -> Result<()> {
        for block in samples.chunks(self.piece) {
            self.waiting.extend_from_slice(block);
            // Some always wait, because the last piece is padded, and so must be known to be the last.
            if self.waiting.len() > self.piece {
                self.encode(self.piece)?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Tokens> {
        check_length(self.waiting.len(), 1, self.rate)?;
        self.encode(self.waiting.len()).map(|()| self.tokens)
    }

    fn encode(&mut self, samples: usize) -> Result<()> {
        let windows = self.convolutions.iter().scan((self.done, samples), |(done, len), conv| {
            let windows = conv.windows(*done, *len);
            (*done, *len) = (*done / conv.stride, len.div_ceil(conv.stride));
            Some(windows)
        });
        let mut inputs = vec![Tensor::new(&[samples, 1], self.waiting.drain(..samples).collect())?];
        for (conv, windows, carried) in izip!(&self.convolutions, windows, &self.states) {
            inputs.push(Tensor::new(&[windows.len() / conv.kernel, conv.kernel], windows)?);
            inputs.push(Tensor::new(&[conv.carried(), conv.channels], carried.clone())?);
        }
        for state in &self.states[self.convolutions.len()..] {
            inputs.push(Tensor::new(&[1, 1, state.len()], state.clone())?);
        }
        let outputs = self.runner.run(inputs, samples * BYTES_PER_SAMPLE)?;

        for (state, output) in self.states.iter_mut().zip(&outputs) {
            *state = output.numbers()?.into();
        }
        self.tokens
            .extend(outputs[self.states.len()].values::<i64>()?.iter().map(|&token| token as i32));
        self.done += samples;
        Ok(())
    }
}
