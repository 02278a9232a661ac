//! The first use of a card with a model: does it give what the CPU gives for a built-in sample?
//!
//! A wrong kernel raises no error, and would label a whole corpus with nonsense.

use std::sync::Arc;

use futures::executor::block_on;
use itertools::Itertools;
use twox_hash::XxHash3_128;

use super::device::Lane;
use super::model::Loadable;
use super::runtime::{Build, Runtime};
use super::whisper::{Clip, Options, Style};
use super::{Codec, ModelId, Recognizer, Speaker, graph, home};
use crate::error::{About, Error, ErrorKind, Result};
use crate::files::replace_file;
use crate::text::{Errors, Unit};

/// "The next train to the city leaves from the second platform", from the sample shard: 16 bits at 16 kHz.
const SAMPLE: &[u8] = include_bytes!("trial.wav");
const WAV_HEADER: usize = 44;
/// Set to 1, it takes cards without a trial.
const TRUST: &str = "EARROW_TRUST_GPU";

/// What a model makes of the sample.
pub enum Reading {
    Speech {
        text: String,
        logprob: f64,
    },
    Tokens(Vec<i32>),
    /// Of length 1.
    Vector(Vec<f32>),
}

pub trait Probe: Loadable {
    fn probe(&self, samples: Vec<f32>) -> Result<Reading>;
}

/// Why the model `id` must not run on these `cards`, if there is a reason. `open` puts it on some
/// cards, or on the CPU if it is given none. A comparison is remembered in the cache.
pub fn objection<T: Probe>(
    id: &ModelId,
    cards: &[Lane],
    open: impl Fn(Vec<Lane>) -> Result<T>,
) -> Result<Option<String>> {
    if std::env::var(TRUST).is_ok_and(|trust| trust == "1") {
        return Ok(None);
    }
    let mut on_cpu = None;
    for (lane, card) in cards.iter().filter_map(|lane| Some((lane, lane.card.as_ref()?))) {
        let runtime = Runtime::get(Build::Cuda)?;
        let setting = format!("{id:?} {} {:?} {}", card.make(), runtime.path(), graph::VERSION);
        let note = home::folder()?
            .join(format!("trials/{:032x}.json", XxHash3_128::oneshot(setting.as_bytes())));
        let remembered =
            std::fs::read(&note).ok().and_then(|json| serde_json::from_slice(&json).ok());
        let difference: Option<String> = match remembered {
            Some(difference) => difference,
            None => {
                tracing::info!("comparing {card} with the CPU on a sample (first use only)");
                let expected = match &on_cpu {
                    Some(expected) => expected,
                    None => on_cpu.insert(read(open(Vec::new())?)?),
                };
                let difference = match read(open(vec![lane.clone()])?) {
                    Ok(found) => found.difference_from(expected),
                    Err(error) if error.kind() == ErrorKind::OutOfMemory => return Err(error),
                    Err(error) => return Ok(Some(format!("{card} cannot run {id} ({error})"))),
                };
                let json = serde_json::to_vec(&difference).map_err(Error::internal)?;
                replace_file(&note, &json).about(note.display())?;
                difference
            }
        };
        if let Some(difference) = difference {
            return Ok(Some(format!(
                "{card} disagrees with the CPU about {id}: {difference} (to compare them again, delete {})",
                note.display()
            )));
        }
    }
    Ok(None)
}

fn read(model: impl Probe) -> Result<Reading> {
    let (words, _) = SAMPLE[WAV_HEADER..].as_chunks();
    let samples = words.iter().map(|&word| f32::from(i16::from_le_bytes(word)) / 32768.0).collect();
    // The caller's thread may be running an executor already.
    let probe = || model.load().and_then(|()| model.probe(samples));
    std::thread::scope(|scope| scope.spawn(probe).join())
        .map_err(|_| Error::internal("a trial panicked"))?
}

impl Reading {
    /// How it differs from `expected` by more than rounding explains, if it does.
    fn difference_from(&self, expected: &Self) -> Option<String> {
        match (self, expected) {
            (Self::Speech { text, logprob }, Self::Speech { text: right, logprob: sureness }) => {
                // Where the model guesses, as one for another language does, rounding changes its words.
                let guesses = *sureness < -0.5 && !text.is_empty();
                let is_alike = guesses || Errors::count(Unit::Character, right, text).rate() <= 0.1;
                let agrees = is_alike && (logprob - sureness).abs() <= 0.2 + sureness.abs() / 2.0;
                (!agrees).then(|| {
                    format!(
                        "it heard \"{text:.80}\" ({logprob:.2}) for \"{right:.80}\" ({sureness:.2})"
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
            _ => Some("their results are of different kinds".into()),
        }
    }
}

impl Probe for Recognizer {
    fn probe(&self, samples: Vec<f32>) -> Result<Reading> {
        let samples = Arc::new(samples);
        let heard = match self {
            Self::Whisper(whisper) => {
                let style = Style { batch_size: Some(1), ..Style::plain() };
                let options = Options { style, fallback: false, fits_window: false };
                let (whisper, language) = (Arc::clone(whisper), whisper.language(Some("en"))?);
                block_on(
                    Clip { whisper, options, silero: None, language, samples }.transcribe(0.0),
                )?
            }
            Self::Ctc(ctc) => block_on(Arc::clone(ctc).transcribe(samples, 0.0, None))?,
        };
        Ok(Reading::Speech { text: heard.text, logprob: heard.avg_logprob.unwrap_or_default() })
    }
}

impl Probe for Codec {
    /// Only the first codebook's tokens count: each later one magnifies the rounding before it.
    fn probe(&self, samples: Vec<f32>) -> Result<Reading> {
        let mut stream = self.stream(true)?;
        stream.push(&samples)?;
        Ok(Reading::Tokens(stream.finish()?.into_iter().step_by(self.codebooks()).collect_vec()))
    }
}

impl Probe for Speaker {
    fn probe(&self, samples: Vec<f32>) -> Result<Reading> {
        self.embed(&samples, Self::RATE).map(Reading::Vector)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_is_no_disagreement_and_nonsense_is() {
        let speech = |text: &str, logprob| Reading::Speech { text: text.into(), logprob };
        let agree = |card: Reading, cpu: Reading| card.difference_from(&cpu).is_none();
        let sure = || speech("The next train leaves.", -0.2);
        assert!(agree(speech("The next train leaves", -0.22), sure()));
        assert!(!agree(speech("!!!!", -0.2), sure()));
        assert!(!agree(speech("The next train leaves.", f64::NAN), sure()));
        assert!(agree(speech("Der Text", -1.1), speech("Das Fest", -1.0)));
        assert!(!agree(speech("!!!!", 0.0), speech("Das Fest", -1.0)));
        assert!(agree(Reading::Vector(vec![0.6, 0.8]), Reading::Vector(vec![0.61, 0.79])));
        assert!(!agree(Reading::Vector(vec![f32::NAN, 0.8]), Reading::Vector(vec![0.6, 0.8])));
        assert!(!agree(Reading::Tokens(vec![0; 4]), Reading::Tokens(vec![0, 1, 2, 3])));
    }
}
