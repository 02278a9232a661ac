//! The first use of a GPU with a model: does it give what the CPU gives for a built-in sample?
//!
//! A wrong kernel raises no error, and would label a whole corpus with nonsense.

use std::sync::Arc;

use twox_hash::XxHash3_128;

use super::device::ComputeDevice;
use super::graph;
use super::id::ModelId;
use super::model::Loadable;
use super::runtime::{Build, Runtime};
use crate::environment::is_on;
use crate::error::{About, Error, ErrorKind, Result};
use crate::files::replace_file;
use crate::home;
use crate::text::{Errors, Unit};
use crate::workers::on_own_thread;

/// "The next train to the city leaves from the second platform", from the sample shard: 16 bits at 16 kHz.
const SAMPLE: &[u8] = include_bytes!("trial.wav");
const WAV_HEADER: usize = 44;
/// The variable that, set to 1, has GPUs used without a trial.
const TRUST: &str = "EARROW_TRUST_GPU";

/// What a model makes of the sample.
pub enum TrialOutput {
    Speech {
        text: String,
        logprob: f64,
    },
    Tokens(Vec<i32>),
    /// A unit vector.
    Vector(Vec<f32>),
    /// Probabilities, or ratings from 1 to 5.
    Scores(Vec<f32>),
}

/// A model that can be tried on a GPU.
pub trait Probe: Loadable {
    /// Runs the loaded model on `samples` at 16 kHz.
    fn probe(self: Arc<Self>, samples: Vec<f32>) -> Result<TrialOutput>;
}

/// Why the model `id` must not run on these `gpus`, if there is a reason. `open` puts it on some
/// GPUs, or on the CPU if it is given none. A comparison is remembered in the cache.
pub fn objection<T: Probe + ?Sized>(
    id: &ModelId,
    gpus: &[ComputeDevice],
    open: impl Fn(Vec<ComputeDevice>) -> Result<Arc<T>>,
) -> Result<Option<String>> {
    if is_on(TRUST) {
        return Ok(None);
    }
    let mut on_cpu = None;
    for (device, gpu) in gpus.iter().filter_map(|device| Some((device, device.gpu.as_ref()?))) {
        let runtime = Runtime::get(Build::Cuda)?;
        let setting =
            format!("{id:?} {} {:?} {}", gpu.description(), runtime.path(), graph::VERSION);
        let note = home::folder()?
            .join(format!("trials/{:032x}.json", XxHash3_128::oneshot(setting.as_bytes())));
        let remembered =
            std::fs::read(&note).ok().and_then(|json| serde_json::from_slice(&json).ok());
        let difference: Option<String> = match remembered {
            Some(difference) => difference,
            None => {
                tracing::info!("comparing {gpu} with the CPU on a sample (first use only)");
                let expected = match &on_cpu {
                    Some(expected) => expected,
                    None => on_cpu.insert(run_sample(open(Vec::new())?)?),
                };
                let difference = match run_sample(open(vec![device.clone()])?) {
                    Ok(found) => found.difference_from(expected),
                    Err(error) if error.kind() == ErrorKind::OutOfMemory => return Err(error),
                    Err(error) => return Ok(Some(format!("{gpu} cannot run {id} ({error})"))),
                };
                let json = serde_json::to_vec(&difference).map_err(Error::internal)?;
                replace_file(&note, &json).about(note.display())?;
                difference
            }
        };
        if let Some(difference) = difference {
            return Ok(Some(format!(
                "{gpu} disagrees with the CPU about {id}: {difference} (to compare them again, delete {})",
                note.display()
            )));
        }
    }
    Ok(None)
}

fn run_sample<T: Probe + ?Sized>(model: Arc<T>) -> Result<TrialOutput> {
    let (words, _) = SAMPLE[WAV_HEADER..].as_chunks();
    let samples = words.iter().map(|&word| f32::from(i16::from_le_bytes(word)) / 32768.0).collect();
    on_own_thread(|| model.load().and_then(|()| model.probe(samples)))
}

impl TrialOutput {
    /// How this output differs from `expected` by more than rounding explains, if it does.
    fn difference_from(&self, expected: &Self) -> Option<String> {
        match (self, expected) {
            (
                Self::Speech { text, logprob },
                Self::Speech { text: right, logprob: right_logprob },
            ) => {
                // Where the model guesses, as one for another language does, rounding changes its words.
                let guesses = *right_logprob < -0.5 && !text.is_empty();
                let is_alike = guesses || Errors::count(Unit::Character, right, text).rate() <= 0.1;
                let agrees =
                    is_alike && (logprob - right_logprob).abs() <= 0.2 + right_logprob.abs() / 2.0;
                (!agrees).then(|| {
                    format!(
                        "it heard \"{text:.80}\" ({logprob:.2}) for \"{right:.80}\" ({right_logprob:.2})"
                    )
                })
            }
            (Self::Tokens(tokens), Self::Tokens(right)) => {
                let same = tokens.iter().zip(right).filter(|(a, b)| a == b).count();
                let agrees = tokens.len() == right.len() && same * 10 >= right.len() * 8;
                (!agrees).then(|| format!("only {same} of {} tokens are the same", right.len()))
            }
            (Self::Vector(vector), Self::Vector(right)) => {
                let cosine: f32 = vector.iter().zip(right).map(|(a, b)| a * b).sum();
                let agrees = vector == right || cosine >= 0.99;
                (!agrees).then(|| format!("their vectors have a cosine of {cosine:.2}"))
            }
            (Self::Scores(scores), Self::Scores(right)) => {
                let gaps = scores.iter().zip(right).map(|(a, b)| (a - b).abs());
                let gap = gaps.sum::<f32>() / right.len() as f32;
                let agrees = gap <= 0.01;
                (!agrees).then(|| format!("their scores are {gap:.2} apart"))
            }
            _ => Some("their results are of different kinds".into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_is_no_disagreement_and_nonsense_is() {
        let speech = |text: &str, logprob| TrialOutput::Speech { text: text.into(), logprob };
        let agree = |gpu: TrialOutput, cpu: TrialOutput| gpu.difference_from(&cpu).is_none();
        let sure = || speech("The next train leaves.", -0.2);
        assert!(agree(speech("The next train leaves", -0.22), sure()));
        assert!(!agree(speech("!!!!", -0.2), sure()));
        assert!(!agree(speech("The next train leaves.", f64::NAN), sure()));
        assert!(agree(speech("Der Text", -1.1), speech("Das Fest", -1.0)));
        assert!(!agree(speech("!!!!", 0.0), speech("Das Fest", -1.0)));
        assert!(agree(TrialOutput::Vector(vec![0.6, 0.8]), TrialOutput::Vector(vec![0.61, 0.79])));
        assert!(!agree(
            TrialOutput::Vector(vec![f32::NAN, 0.8]),
            TrialOutput::Vector(vec![0.6, 0.8])
        ));
        let scores = |first| TrialOutput::Scores(vec![first, 4.0]);
        assert!(agree(scores(3.01), scores(3.0)));
        assert!(!agree(scores(3.1), scores(3.0)) && !agree(scores(f32::NAN), scores(3.0)));
        assert!(!agree(TrialOutput::Tokens(vec![0; 4]), TrialOutput::Tokens(vec![0, 1, 2, 3])));
    }
}
