//! Silero's voice activity detector.

mod graph;
mod stream;

use itertools::Itertools;

use self::graph::FRAME;
use self::stream::Graphs;
pub use self::stream::VadStream;
use crate::audio::is_steady;
use crate::error::Result;
use crate::home;
use crate::nn::Weights;
use crate::nn::graph::{Graph, Type, VERSION as GRAPH_VERSION};
use crate::nn::runtime::{Provider, Purpose, Runtime};
use crate::pypi::Packaged;
use crate::segments::{Segment, SpeechRules, find_speech};

/// The export that the weights are taken from.
const WEIGHTS: Packaged = Packaged {
    name: "Silero",
    package: "silero-vad",
    version: "6.3",
    member: "silero_vad_16k_sequence.onnx",
};

const ENCODER: &str = "encoder.onnx";
const DECODER: &str = "decoder.onnx";

pub struct Silero(Graphs);

impl Silero {
    pub const RATE: u32 = 16_000;
    pub const FRAME: usize = FRAME;

    pub(super) fn load(runtime: &Runtime) -> Result<Self> {
        let version = WEIGHTS.version;
        let export = WEIGHTS.fetch()?;
        let graphs = home::entry(&format!("graphs/silero-{version}-v{GRAPH_VERSION}"), |graphs| {
            let weights = Weights::open(&[export])?;
            Graph::write(&graphs.join(ENCODER), |g| graph::encoder(g, &weights))?;
            Graph::write(&graphs.join(DECODER), |g| graph::decoder(g, &weights))
        })?;
        let session =
            |name| runtime.session(&graphs.join(name), Provider::Cpu, Purpose::Compute(Type::F32));
        Ok(Self(Graphs { encoder: session(ENCODER)?, decoder: session(DECODER)? }))
    }

    /// Whether any of `samples` is speech, however quiet. It stops at the first that is.
    pub fn has_speech(&self, samples: &[f32]) -> Result<bool> {
        const FRAMES: usize = 32;
        // The model takes some tones for speech, but those are far steadier than any voice.
        if is_steady(samples, Self::RATE) {
            return Ok(false);
        }
        let gain = Self::gain(samples);
        let mut stream = self.stream();
        for block in samples.chunks(FRAMES * Self::FRAME) {
            stream.push(&block.iter().map(|sample| sample * gain).collect_vec())?;
            if stream.flush()?.iter().rev().take(FRAMES).any(|&probability| probability >= 0.5) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The speech in `samples` once they are multiplied by `gain`.
    pub fn speech_in(
        &self,
        samples: &[f32],
        gain: f32,
        rules: &SpeechRules,
    ) -> Result<Vec<Segment>> {
        let mut stream = self.stream();
        stream.push(&samples.iter().map(|sample| sample * gain).collect_vec())?;
        Ok(find_speech(
            &stream.finish()?.probabilities,
            Self::FRAME,
            samples.len(),
            Self::RATE,
            rules,
        ))
    }

    /// What turns `samples` up to half of full scale. The model misses speech that peaks under about −50 dB.
    pub fn gain(samples: &[f32]) -> f32 {
        let peak = samples.iter().fold(0.0_f32, |peak, sample| peak.max(sample.abs()));
        (0.5 / peak).clamp(1.0, 1e4)
    }

    /// Starts on a recording.
    pub fn stream(&self) -> VadStream<'_> {
        VadStream::new(&self.0)
    }
}

impl std::fmt::Display for Silero {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", WEIGHTS.name, WEIGHTS.version)
    }
}
