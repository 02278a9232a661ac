//! EnCodec's tokens, for a whole clip in constant memory or for chunks that are each encoded alone.

mod graph;
mod padding;

use std::path::PathBuf;
use std::sync::Arc;

use itertools::{Itertools, izip};

use self::graph::Config;
use self::padding::Causal;
use super::checkpoint::Checkpoint;
use super::graph::{Layers, MatMul};
use super::model::{Loadable, Model, Runner, check_length};
use super::runtime::Tensor;
use super::{Lazy, ModelId};
use crate::error::Result;

/// The frames of a stream that are encoded at a time. Its widest layer then takes 18 MB.
const PIECE_FRAMES: usize = 150;

/// Frame after frame, each with a token from every codebook.
pub type Tokens = Vec<i32>;

/// Windows that are each encoded alone. Both lengths are in samples, and are whole frames.
#[derive(Clone, Copy)]
pub struct Chunking {
    pub chunk: usize,
    pub stride: usize,
    /// Whether the later of two windows gives the frames that they share.
    pub keep_last: bool,
}

pub struct Codec {
    model: Model,
    config: Config,
    codebooks: usize,
    runner: Lazy<Runner>,
}

impl Codec {
    /// How many are used unless more are asked for.
    pub const CODEBOOKS: usize = 3;

    pub(super) fn open(model: Model, codebooks: usize) -> Result<Self> {
        model.expect_family("encodec", "an EnCodec")?;
        Ok(Self { config: Config::load(&model.checkpoint)?, model, codebooks, runner: Lazy::new() })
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

    fn runner(&self) -> Result<Arc<Runner>> {
        self.runner.get_or_load(|| self.model.runner(&self.build()?))
    }
}

impl Loadable for Codec {
    fn id(&self) -> &ModelId {
        &self.model.id
    }

    fn build(&self) -> Result<PathBuf> {
        self.model.graph(&format!("-{}", self.codebooks), Checkpoint::weight_files, |g, weights| {
            self.config.describe(&Layers::new(g, weights, MatMul::F32), self.codebooks)
        })
    }

    fn load(&self) -> Result<()> {
        self.runner().map(drop)
    }
}

/// Carries the state of the convolutions and the LSTM through one clip.
pub struct Stream {
    runner: Arc<Runner>,
    convolutions: Vec<Causal>,
    states: Vec<Vec<f32>>,
    piece: usize,
    rate: u32,
    /// The samples that have been encoded.
    done: usize,
    waiting: Vec<f32>,
    tokens: Tokens,
}
/// What a run takes: mostly the first layers' windows, at the full rate.
const BYTES_PER_SAMPLE: usize = 1000;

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
        let windows = windows.collect_vec();
        let mut inputs = vec![Tensor::lend(&[samples, 1], &self.waiting[..samples])?];
        for (conv, windows, carried) in izip!(&self.convolutions, &windows, &self.states) {
            inputs.push(Tensor::lend(&[windows.len() / conv.kernel, conv.kernel], windows)?);
            inputs.push(Tensor::lend(&[conv.carried(), conv.channels], carried)?);
        }
        for state in &self.states[self.convolutions.len()..] {
            inputs.push(Tensor::lend(&[1, 1, state.len()], state)?);
        }
        let outputs = self.runner.run(&inputs, samples * BYTES_PER_SAMPLE)?;
        drop(inputs);

        for (state, output) in self.states.iter_mut().zip(&outputs) {
            *state = output.numbers()?.into();
        }
        self.tokens
            .extend(outputs[self.states.len()].values::<i64>()?.iter().map(|&token| token as i32));
        self.waiting.drain(..samples);
        self.done += samples;
        Ok(())
    }
}
