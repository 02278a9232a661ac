//! From a speech probability per frame to speech segments, by the rules Silero VAD is tuned for.

use std::ops::Range;

use super::{Segment, split_at_quietest};

/// What counts as speech. Times are seconds.
#[derive(Clone, Copy, Debug)]
pub struct SpeechRules {
    /// Speech starts at this probability, and goes on until it falls 0.15 lower.
    pub threshold: f64,
    /// The length up to which a burst of speech is dropped.
    pub min_speech: f64,
    /// The shortest pause that ends a segment.
    pub min_silence: f64,
    /// The padding at both ends of a segment, which reaches at most halfway to its neighbour.
    pub pad: f64,
    /// The longest segment. A longer one is split where speech is least likely.
    pub max_seconds: f64,
}

/// Finds the speech in `samples` samples, given a probability for each frame of `frame_len`.
pub fn find_speech(
    probabilities: &[f32],
    frame_len: usize,
    samples: usize,
    rate: u32,
    rules: &SpeechRules,
) -> Vec<Segment> {
    let rate = f64::from(rate);
    let to_samples = |seconds: f64| (seconds * rate) as usize;

    let mut bursts =
        bursts(probabilities, frame_len, samples, rules, to_samples(rules.min_silence));
    bursts.retain(|burst| burst.len() > to_samples(rules.min_speech));

    let pad = to_samples(rules.pad);
    let half_gap = |n: usize| (bursts[n + 1].start - bursts[n].end) / 2;
    (0..bursts.len())
        .map(|n| {
            let before = if n == 0 { bursts[n].start } else { half_gap(n - 1) };
            let after = if n + 1 == bursts.len() { samples - bursts[n].end } else { half_gap(n) };
            bursts[n].start - pad.min(before)..bursts[n].end + pad.min(after)
        })
        .flat_map(|span| {
            split_at_quietest(span, to_samples(rules.max_seconds), probabilities, frame_len)
        })
        .map(|span| Segment { start: span.start as f64 / rate, end: span.end as f64 / rate })
        .collect()
}

/// The spans of samples from a frame over the threshold to the start of a long enough pause.
fn bursts(
    probabilities: &[f32],
    frame_len: usize,
    samples: usize,
    rules: &SpeechRules,
    min_silence: usize,
) -> Vec<Range<usize>> {
    let release = (rules.threshold - 0.15).max(0.01);
    let mut bursts = Vec::new();
    let (mut speech_since, mut pause_since) = (None, None);
    for (frame, &probability) in probabilities.iter().enumerate() {
        let now = frame * frame_len;
        if f64::from(probability) >= rules.threshold {
            speech_since.get_or_insert(now);
            pause_since = None;
        } else if let Some(start) = speech_since.filter(|_| f64::from(probability) < release) {
            let end = *pause_since.get_or_insert(now);
            if now - end >= min_silence {
                bursts.push(start..end);
                (speech_since, pause_since) = (None, None);
            }
        }
    }
    bursts.extend(speech_since.map(|start| start..samples));
    bursts
}

#[cfg(test)]
mod tests {
    use super::*;

    const RULES: SpeechRules = SpeechRules {
        threshold: 0.5,
        min_speech: 1.0,
        min_silence: 2.0,
        pad: 0.0,
        max_seconds: 99.0,
    };

    /// One frame is one second, and a digit is its probability in tenths.
    fn find(digits: &str, rules: SpeechRules) -> Vec<(f64, f64)> {
        let probabilities: Vec<f32> = digits.bytes().map(|d| f32::from(d - b'0') / 10.0).collect();
        let found = find_speech(&probabilities, 10, digits.len() * 10, 10, &rules);
        found.iter().map(|segment| (segment.start, segment.end)).collect()
    }

    #[test]
    fn short_pauses_and_doubtful_frames_stay_inside_a_segment() {
        assert_eq!(find("0990994444990000", RULES), [(1.0, 12.0)]);
    }

    #[test]
    fn short_bursts_are_dropped_and_open_speech_runs_to_the_end() {
        assert_eq!(find("0900009999", RULES), [(6.0, 10.0)]);
    }

    #[test]
    fn padding_stops_at_the_ends_and_halfway_to_a_neighbour() {
        let rules = SpeechRules { pad: 2.0, ..RULES };
        assert_eq!(find("0990009900000", rules), [(0.0, 4.5), (4.5, 10.0)]);
    }

    #[test]
    fn long_speech_is_split_where_it_is_least_likely() {
        let rules = SpeechRules { max_seconds: 8.0, ..RULES };
        assert_eq!(find("999996999999", rules), [(0.0, 5.5), (5.5, 12.0)]);
    }
}
