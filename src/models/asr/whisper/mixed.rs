//! Finding a change of language within one window.
//!
//! Whisper decodes a window in one language, and drops or translates what is said in another.

use std::ops::Range;
use std::sync::Arc;

use futures::future::try_join_all;
use itertools::Itertools;

use super::model::Whisper;
use super::vocabulary::Language;
use crate::error::{Error, Result};
use crate::models::asr::TranscribeRequest;
use crate::models::asr::runs::{Run, runs};
use crate::models::silero::Silero;
use crate::segments::{Segment, SpeechRules};

/// A window whose language has a lower probability is looked at phrase by phrase. Clear speech in one
/// language mostly has more, and so costs nothing.
pub const DOUBT: f64 = 0.98;
/// The probability that each run's language needs. Accented speech wavers between languages, but with less.
const SURE: f64 = 0.8;
const PHRASE: SpeechRules =
    SpeechRules { threshold: 0.5, min_speech: 0.25, min_silence: 0.2, pad: 0.1, max_seconds: 10.0 };
/// A shorter phrase, in seconds, does not show its language, and goes with the next.
const MIN_SECONDS: f64 = 1.0;

/// The parts of `span` that are each in one language, if it has several. They cover all of it.
pub async fn divide(
    whisper: &Arc<Whisper>,
    request: &TranscribeRequest,
    span: Range<usize>,
) -> Result<Option<Vec<(Range<usize>, Language)>>> {
    let (samples, whole, Some(vad)) =
        (Arc::clone(&request.samples), span.clone(), request.vad.clone())
    else {
        return Ok(None);
    };
    let speech = whisper.model.workers.run(move || {
        let samples = samples.read(whole)?;
        vad.speech_in(&samples, Silero::gain(&samples), &PHRASE)
    });
    let phrases =
        speech.await?.into_iter().coalesce(|first, next| match first.seconds() < MIN_SECONDS {
            true => Ok(Segment { end: next.end, ..first }),
            false => Err((first, next)),
        });
    let sample =
        |seconds: f64| span.end.min(span.start + (seconds * f64::from(Silero::RATE)) as usize);
    let phrases = phrases.filter(|phrase| phrase.seconds() >= MIN_SECONDS);
    let phrases = phrases.map(|phrase| sample(phrase.start)..sample(phrase.end)).collect_vec();
    if phrases.len() < 2 {
        return Ok(None);
    }
    let identified = phrases.into_iter().map(|span| async {
        let found = whisper.identify(request, span.clone()).await?;
        Ok::<_, Error>(found.map(|probabilities| Run { span, probabilities }))
    });
    let phrases = try_join_all(identified).await?.into_iter().flatten().collect_vec();
    let with_language = |Run { span, probabilities }| {
        let mut languages = whisper.config.vocabulary.languages.iter().zip(probabilities);
        languages
            .find(|(_, probability)| *probability >= SURE)
            .map(|(sure, _)| (span, sure.clone()))
    };
    let parts: Option<Vec<_>> = runs(&phrases, span).into_iter().map(with_language).collect();
    Ok(parts.filter(|parts| parts.len() > 1))
}
