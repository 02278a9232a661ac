//! From the decoded windows of a clip to its transcript.

use itertools::Itertools;

use super::decoded::{Decoded, Quality};
use super::vocabulary::TICKS_PER_SECOND;
use crate::error::{Error, Result};
use crate::models::asr::Task;
use crate::models::asr::{TimedText, Transcript};

/// A decoded window, and its place in its clip.
pub struct DecodedSpan {
    pub decoded: Decoded,
    pub is_speech: bool,
    /// Whether it is a part of a window that has several languages. A row has only one.
    pub is_mixed: bool,
    /// Where in the clip it starts, in seconds. With a lead-in, that is before the clip.
    pub offset: f64,
}

/// Joins `spans` into a transcript. The language is that of the window with the most text. The measures are those of all the
/// speech, except that a loop in any window shows in `compression_ratio`. Times count from `start`.
pub fn join(spans: Vec<DecodedSpan>, task: Task, start: f64, model: &str) -> Result<Transcript> {
    let speech = spans.iter().filter(|window| window.is_speech).collect_vec();
    let spoken = speech.iter().map(|window| &window.decoded).collect_vec();
    let measured = match spoken.is_empty() {
        true => spans.iter().map(|window| &window.decoded).collect(),
        false => spoken.clone(),
    };
    let main = measured.iter().rev().max_by_key(|decoded| decoded.steps);
    let main = &main.ok_or_else(|| Error::internal("a clip has no window"))?.detection;
    let space = if main.language.is_spaced(task) { " " } else { "" };
    let steps: usize = measured.iter().map(|decoded| decoded.steps).sum();
    let highest =
        |measure: fn(&Decoded) -> f64| spoken.iter().copied().map(measure).fold(0.0, f64::max);

    let (mut segments, mut words) = (Vec::new(), Vec::new());
    for DecodedSpan { decoded, offset, .. } in &speech {
        let time =
            |ticks: usize| start + (offset + ticks as f64 / TICKS_PER_SECOND as f64).max(0.0);
        let timed = |from, to, text: &str| TimedText::new(time(from), time(to), text);
        for segment in decoded.segments.iter().filter(|segment| !segment.text.trim().is_empty()) {
            segments.push(timed(segment.start, segment.end, &segment.text));
            words.extend(
                segment
                    .words
                    .iter()
                    .map(|word| (timed(word.start, word.end, &word.text), word.probability)),
            );
        }
    }
    Ok(Transcript {
        text: spoken
            .iter()
            .map(|decoded| &decoded.text)
            .filter(|text| !text.is_empty())
            .join(space),
        model: model.into(),
        tokens: steps,
        language: main.language.code.clone(),
        language_prob: Some(main.language_prob),
        avg_logprob: Some(
            measured.iter().map(|decoded| decoded.logprob).sum::<f64>() / steps as f64,
        ),
        no_speech_prob: measured
            .iter()
            .map(|decoded| decoded.detection.no_speech_prob)
            .reduce(f64::min),
        compression_ratio: highest(|decoded| decoded.compression_ratio),
        truncated: spoken.iter().any(|decoded| decoded.truncated),
        temperature: highest(|decoded| decoded.temperature),
        suspect: spoken.iter().any(|decoded| decoded.truncated || decoded.quality != Quality::Good)
            || speech.iter().any(|span| span.is_mixed),
        segments,
        words,
    })
}
