//! From the frames in which a CTC model writes a word to the times at which its sound starts and ends.
//!
//! The model writes a word's letters only once it is sure of them, and is done before the sound is. The constants, in
//! seconds, are fitted to the Montreal Forced Aligner's times for read English, with wav2vec2-base-960h.

use itertools::{Itertools, chain};

use super::spelling::plain_letters;
use crate::segments::Segment;

/// How much sooner than its first letter a word starts after a pause.
const LEAD: f64 = 0.1;
/// How much later than its last letter a word ends before a pause.
const TAIL: f64 = 0.12;
/// Without a pause, two words meet this much before halfway between their letters.
const LAG: f64 = 0.02;
/// A word reaches this much further where it starts with `s` or `f`, or ends with `s`: those sounds are long.
const HISS: f64 = 0.02;

/// The sound of each word of a clip of so many `seconds`, given when it was `written`.
pub(super) fn of_words(written: &[(&str, Segment)], seconds: f64) -> Vec<Segment> {
    let hiss = |letter: Option<char>, among: &str| {
        if letter.is_some_and(|letter| among.contains(letter)) { HISS } else { 0.0 }
    };
    let first = |word: &str| hiss(plain_letters(word).next(), "sf");
    let last = |word: &str| hiss(plain_letters(word).last(), "s");
    let meetings =
        written.iter().tuple_windows().scan(0.0, |reached: &mut f64, ((before, a), (after, b))| {
            *reached = (a.end.midpoint(b.start) - LAG + last(before) - first(after))
                .min(seconds)
                .max(*reached);
            Some(*reached)
        });
    let sound = |(&(word, own), (earliest, latest)): (&(&str, Segment), (f64, f64))| Segment {
        start: (own.start - LEAD - first(word)).clamp(earliest, latest),
        end: (own.end + TAIL + last(word)).clamp(earliest, latest),
    };
    written.iter().zip(chain!([0.0], meetings, [seconds]).tuple_windows()).map(sound).collect()
}
