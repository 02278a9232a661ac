//! Silero over one recording, as its samples come.
//!
//! Only the LSTM has to go from frame to frame. So each round gives it the frames that the last round
//! encoded, while idle cores encode the next. The calls are the same however many cores there are.

use itertools::chain;

use super::graph::{CONTEXT, FRAME, ROW, STATE};
use crate::error::Result;
use crate::nn::runtime::{Output, Session, Tensor};
use crate::workers::share;

/// The frames in one run of a graph: few enough that their spectra stay in the L2 cache.
const FRAMES_PER_CALL: usize = 128;
/// The frames of a round, which take long enough to be worth starting threads for.
const FRAMES_PER_ROUND: usize = 8 * FRAMES_PER_CALL;
/// The LSTM takes about a third of the time, so more threads would only wait for it.
const MOST_THREADS: usize = 4;

/// The two halves of the model.
pub(super) struct Graphs {
    pub encoder: Session,
    pub decoder: Session,
}

/// The speech probability of each frame of a recording.
#[derive(Default)]
pub struct SpeechProbabilities {
    pub probabilities: Vec<f32>,
    pub samples: usize,
}

/// Carries the model's state through one recording.
pub struct VadStream<'a> {
    model: &'a Graphs,
    /// The context, then samples that have not been encoded.
    waiting: Vec<f32>,
    /// The features that have not been through the LSTM.
    encoded: Vec<f32>,
    lstm: Lstm,
    samples: usize,
}

struct Lstm {
    state: [Vec<f32>; 2],
    probabilities: Vec<f32>,
}

/// A piece of a round's work.
enum Task<'a> {
    /// Takes these features through the LSTM.
    Decode(&'a mut Lstm, &'a [f32]),
    /// Writes the features of the first frames of these samples.
    Encode(&'a [f32], &'a mut [f32]),
}

impl<'a> VadStream<'a> {
    pub(super) fn new(model: &'a Graphs) -> Self {
        let lstm = Lstm { state: [vec![0.0; STATE], vec![0.0; STATE]], probabilities: Vec::new() };
        Self { model, waiting: vec![0.0; CONTEXT], encoded: Vec::new(), lstm, samples: 0 }
    }

    pub fn push(&mut self, samples: &[f32]) -> Result<()> {
        self.samples += samples.len();
        for block in samples.chunks(FRAMES_PER_ROUND * FRAME) {
            self.waiting.extend_from_slice(block);
            if self.waiting.len() >= CONTEXT + FRAMES_PER_ROUND * FRAME {
                self.round(FRAMES_PER_ROUND)?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<SpeechProbabilities> {
        self.flush()?;
        Ok(SpeechProbabilities { probabilities: self.lstm.probabilities, samples: self.samples })
    }

    /// Runs all that is waiting, with zeros to fill its last frame. Gives every probability so far.
    pub(super) fn flush(&mut self) -> Result<&[f32]> {
        let frames = (self.waiting.len() - CONTEXT).div_ceil(FRAME);
        self.waiting.resize(CONTEXT + frames * FRAME, 0.0);
        self.round(frames)?;
        self.round(0)?;
        Ok(&self.lstm.probabilities)
    }

    /// Encodes so many waiting `frames`, and decodes those of the round before.
    fn round(&mut self, frames: usize) -> Result<()> {
        let earlier = std::mem::replace(&mut self.encoded, vec![0.0; frames * STATE]);
        let calls = self.encoded.chunks_mut(FRAMES_PER_CALL * STATE).enumerate();
        let calls =
            calls.map(|(n, into)| Task::Encode(&self.waiting[n * FRAMES_PER_CALL * FRAME..], into));
        let tasks = chain!([Task::Decode(&mut self.lstm, &earlier)], calls);

        let (model, error) = (self.model, std::sync::OnceLock::new());
        let run = |task| match task {
            Task::Decode(lstm, features) => lstm.decode(model, features),
            Task::Encode(samples, into) => encode(model, samples, into),
        };
        let threads = MOST_THREADS.min(frames / FRAMES_PER_CALL);
        share(threads, |_| tasks, |task| drop(run(task).map_err(|failure| error.set(failure))));
        self.waiting.drain(..frames * FRAME);
        error.into_inner().map_or(Ok(()), Err)
    }
}

fn encode(model: &Graphs, samples: &[f32], features: &mut [f32]) -> Result<()> {
    let frames = features.len() / STATE;
    let mut rows = Vec::with_capacity(frames * ROW);
    for frame in samples.windows(ROW - CONTEXT).step_by(FRAME).take(frames) {
        rows.extend_from_slice(frame);
        rows.extend(frame.iter().rev().skip(1).take(CONTEXT));
    }
    let outputs = model.encoder.run([&Tensor::lend(&[frames, ROW], &rows)?], [Output::Host])?;
    features.copy_from_slice(outputs[0].values()?);
    Ok(())
}

impl Lstm {
    fn decode(&mut self, model: &Graphs, features: &[f32]) -> Result<()> {
        for features in features.chunks(FRAMES_PER_CALL * STATE) {
            let inputs = [
                Tensor::lend(&[features.len() / STATE, STATE], features)?,
                Tensor::lend(&[1, 1, STATE], &self.state[0])?,
                Tensor::lend(&[1, 1, STATE], &self.state[1])?,
            ];
            let outputs = model.decoder.run(&inputs, [Output::Host; 3])?;
            drop(inputs);
            self.probabilities.extend_from_slice(outputs[0].values()?);
            self.state = [outputs[1].values()?.to_vec(), outputs[2].values()?.to_vec()];
        }
        Ok(())
    }
}
