//! Any speaker model that has been exported to ONNX, such as WeSpeaker's.

use itertools::Itertools;

use crate::audio::KaldiFbank;
use crate::error::{Error, ErrorKind, Result};
use crate::nn::runtime::Tensor;
use crate::nn::{GraphRunner, check_length};

/// A guess at what a graph takes while it runs. A ResNet's first layers are far wider than its input.
const WAVEFORM_BYTES_PER_SAMPLE: usize = 40;
const FBANK_BYTES_PER_SAMPLE: usize = 400;
const MAX_BANDS: usize = 256;

/// What a graph takes.
pub enum Input {
    /// The samples, as the last of so many axes.
    Waveform { rank: usize },
    /// `[batch, frames, bands]` features.
    Fbank { bands: usize, fbank: KaldiFbank },
}

impl Input {
    /// Tells by the shape of the one input of the graph in `runner`, whose model is called `name`.
    pub fn of(runner: &GraphRunner, name: &str) -> Result<Self> {
        match runner.input_shapes().iter().map(Vec::as_slice).collect_vec()[..] {
            [&[_, None, Some(bands @ 2..=MAX_BANDS)]] => {
                Ok(Self::Fbank { bands, fbank: KaldiFbank::new(bands) })
            }
            [shape @ ([_] | [_, _] | [_, None | Some(1), _])] => {
                Ok(Self::Waveform { rank: shape.len() })
            }
            _ => Err(Error::invalid(format!(
                "{name} must have one input, a waveform as [samples], [1, samples] or [1, 1, samples], or a filter bank as [1, frames, bands]"
            ))),
        }
    }

    /// The embedding of each of `clips` at `rate`, at any length.
    pub fn embed(
        &self,
        runner: &GraphRunner,
        clips: Vec<Vec<f32>>,
        rate: u32,
    ) -> Result<Vec<Vec<f32>>> {
        let (shortest, longest) =
            clips.iter().map(Vec::len).minmax().into_option().unwrap_or((usize::MAX, 0));
        let (least, bytes) = match self {
            Self::Waveform { .. } => (1, WAVEFORM_BYTES_PER_SAMPLE),
            Self::Fbank { .. } if rate != KaldiFbank::RATE => {
                return Err(Error::invalid(
                    "a model that takes a filter bank has no other sample_rate than 16000",
                ));
            }
            Self::Fbank { .. } => (KaldiFbank::WINDOW, FBANK_BYTES_PER_SAMPLE),
        };
        check_length(shortest, least, rate)?;
        let input = |samples: Vec<f32>| match self {
            Self::Waveform { rank } => Tensor::new(&[1, 1, samples.len()][3 - rank..], samples),
            Self::Fbank { bands, fbank } => {
                let features = fbank.features(&samples);
                Tensor::new(&[1, features.len() / bands, *bands], features)
            }
        };
        // What the graph refuses is taken for a fault of the clip, which is mostly that it is too short.
        let outputs =
            runner.run_windows(clips.into_iter().map(input).try_collect()?, longest * bytes);
        outputs.map_err(|error| match error.kind() {
            ErrorKind::Model => error
                .with_kind(ErrorKind::Data)
                .about(format_args!("the model refused {shortest} samples")),
            _ => error,
        })
    }
}
