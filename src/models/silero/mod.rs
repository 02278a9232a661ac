//! Silero's voice activity detector.

mod graph;

use itertools::Itertools;

use self::graph::{CONTEXT, FRAME, ROW, STATE};
use crate::audio::is_steady;
use crate::error::Result;
use crate::home;
use crate::nn::Weights;
use crate::nn::graph::{Graph, Type, VERSION as GRAPH_VERSION};
use crate::nn::runtime::{Output, Provider, Purpose, Runtime, Session, Tensor};
use crate::nn::wheel::Packaged;
use crate::segments::{Segment, SpeechRules, find_speech};

/// The export that the weights are taken from.
const WEIGHTS: Packaged = Packaged {
    name: "Silero",
    package: "silero-vad",
    version: "6.3",
    member: "silero_vad_16k_sequence.onnx",
    sha256: "b8918bcf4e9e13870dd43a6eda22ab4faaa0afcb22b9c7cd6bc85900d30cffca",
};

/// The frames in one run of the graph: few enough that their spectra stay in the L2 cache.
const FRAMES_PER_CALL: usize = 128;

pub struct Silero {
    session: Session,
}

impl Silero {
    pub const RATE: u32 = 16_000;
    pub const FRAME: usize = FRAME;

    pub(super) fn load(runtime: &Runtime) -> Result<Self> {
        let Packaged { version, member: file, .. } = WEIGHTS;
        let export = WEIGHTS.fetch()?;
        let graphs = home::entry(&format!("graphs/silero-{version}-v{GRAPH_VERSION}"), |graphs| {
            Graph::write(&graphs.join(file), |g| graph::describe(g, &Weights::open(&[export])?))
        })?;
        let purpose = Purpose::Compute(Type::F32);
        Ok(Self { session: runtime.session(&graphs.join(file), Provider::Cpu, purpose)? })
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
            stream.waiting.extend(block.iter().map(|sample| sample * gain));
            stream.flush()?;
            if stream.found.probabilities.drain(..).any(|probability| probability >= 0.5) {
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
        VadStream {
            session: &self.session,
            waiting: vec![0.0; CONTEXT],
            state: [vec![0.0; STATE], vec![0.0; STATE]],
            found: SpeechProbabilities::default(),
        }
    }
}

impl std::fmt::Display for Silero {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", WEIGHTS.name, WEIGHTS.version)
    }
}

/// The speech probability of each frame of a recording.
#[derive(Default)]
pub struct SpeechProbabilities {
    pub probabilities: Vec<f32>,
    pub samples: usize,
}

/// Carries the model's state through one recording.
pub struct VadStream<'a> {
    session: &'a Session,
    /// The context, then samples that have not been through the model.
    waiting: Vec<f32>,
    state: [Vec<f32>; 2],
    found: SpeechProbabilities,
}

impl VadStream<'_> {
    pub fn push(&mut self, samples: &[f32]) -> Result<()> {
        self.found.samples += samples.len();
        self.waiting.extend_from_slice(samples);
        while self.waiting.len() >= CONTEXT + FRAMES_PER_CALL * Silero::FRAME {
            self.run(FRAMES_PER_CALL)?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<SpeechProbabilities> {
        self.flush().map(|()| self.found)
    }

    /// Runs all that is waiting, with zeros to fill its last frame.
    fn flush(&mut self) -> Result<()> {
        let frames = (self.waiting.len() - CONTEXT).div_ceil(Silero::FRAME);
        if frames > 0 {
            self.waiting.resize(CONTEXT + frames * Silero::FRAME, 0.0);
            self.run(frames)?;
        }
        Ok(())
    }

    fn run(&mut self, frames: usize) -> Result<()> {
        let mut rows = Vec::with_capacity(frames * ROW);
        for frame in self.waiting.windows(ROW - CONTEXT).step_by(Silero::FRAME).take(frames) {
            rows.extend_from_slice(frame);
            rows.extend(frame.iter().rev().skip(1).take(CONTEXT));
        }
        let inputs = [
            Tensor::lend(&[frames, ROW], &rows)?,
            Tensor::lend(&[1, 1, STATE], &self.state[0])?,
            Tensor::lend(&[1, 1, STATE], &self.state[1])?,
        ];
        let outputs = self.session.run(&inputs, [Output::Host; 3])?;
        drop(inputs);
        self.found.probabilities.extend_from_slice(outputs[0].values()?);
        self.state = [outputs[1].values()?.to_vec(), outputs[2].values()?.to_vec()];
        self.waiting.drain(..frames * Silero::FRAME);
        Ok(())
    }
}
