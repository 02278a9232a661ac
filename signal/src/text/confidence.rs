//! How likely each word of a transcript is to be right, by its recogniser's own probability and a second opinion.
//!
//! `benches/run confidence` fits the weights.

use std::ops::Range;

use itertools::Itertools;
use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::normalize::{English, basic};
use super::words::typed_words;

/// A logistic model of the chance that a word is right.
struct Weights {
    bias: f64,
    /// For the log odds of the recogniser's own probability.
    own: f64,
    /// For a second recogniser having heard something else there.
    disputed: f64,
    /// For the share of all the clip's words at which it did.
    share_disputed: f64,
}

const WITH_SECOND_OPINION: Weights =
    Weights { bias: 0.76, own: 0.75, disputed: -1.88, share_disputed: -1.13 };
const ALONE: Weights = Weights { bias: -0.7, own: 0.89, disputed: 0.0, share_disputed: 0.0 };
/// No probability counts as nearer than this to 0 or 1.
const LEAST_DOUBT: f64 = 1e-4;

/// The chance that each of a clip's words is right, given its recogniser's `probabilities`, and which words a
/// second one has `disputed`, if that was asked.
pub fn chances(probabilities: &[f64], disputed: Option<&[bool]>) -> Vec<f64> {
    let weights = if disputed.is_some() { WITH_SECOND_OPINION } else { ALONE };
    let dispute = |at: usize| f64::from(disputed.is_some_and(|disputed| disputed[at]));
    let share = (0..probabilities.len()).map(dispute).sum::<f64>() / probabilities.len() as f64;
    let chance = |(at, probability): (usize, &f64)| {
        let probability = probability.clamp(LEAST_DOUBT, 1.0 - LEAST_DOUBT);
        let log_odds = weights.bias
            + weights.own * (probability / (1.0 - probability)).ln()
            + weights.disputed * dispute(at)
            + weights.share_disputed * share;
        1.0 / (1.0 + (-log_odds).exp())
    };
    probabilities.iter().enumerate().map(chance).collect()
}

/// Whether the `other` text differs at each of `words`. Case, punctuation, spaces and English ways to write the
/// same thing make no difference. A word that only the other text has counts against the one before it.
pub fn disputed(words: &[&str], other: &str, english: &English) -> Vec<bool> {
    let mut disputed = vec![false; words.len()];
    let (own, others) = (units(words), other.split_whitespace().collect_vec());
    let theirs = units(&others);
    let [old, new] = [&own, &theirs].map(|units| units.iter().map(|(unit, _)| unit).collect_vec());
    for change in capture_diff_slices(Algorithm::Myers, &old, &new) {
        let (tag, old_units, new_units) = change.as_tag_tuple();
        let (places, other_places) = (owners(&own, &old_units), owners(&theirs, &new_units));
        let spelled = |words: &[&str]| {
            let text = words.join(" ").replace('’', "'");
            text.is_ascii().then(|| english.normalize(&text).replace(' ', ""))
        };
        let is_same = tag == DiffTag::Equal
            || old[old_units.clone()].iter().join("") == new[new_units].iter().join("")
            || spelled(&words[places.clone()])
                .is_some_and(|own| Some(own) == spelled(&others[other_places]));
        if !is_same && !own.is_empty() {
            let before = own[old_units.start.saturating_sub(1)].1;
            disputed[if places.is_empty() { before..before + 1 } else { places }].fill(true);
        }
    }
    disputed
}

/// What `words` are compared by, each with the position of its word. In a script without spaces, that is each letter.
fn units(words: &[&str]) -> Vec<(String, usize)> {
    let of_word = |(at, word): (usize, &&str)| {
        let plain = basic(&word.replace(['\'', '’'], ""));
        typed_words(&plain).map(|unit| (plain[unit].to_owned(), at)).collect_vec()
    };
    words.iter().enumerate().flat_map(of_word).collect()
}

/// The positions of the words that `some` of the `units` belong to.
fn owners(units: &[(String, usize)], some: &Range<usize>) -> Range<usize> {
    let some = &units[some.clone()];
    some.first().zip(some.last()).map_or(0..0, |(first, last)| first.1..last.1 + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn english() -> English {
        English::new([("grey".into(), "gray".into())].into())
    }

    /// The words of `text` that `other` disputes.
    fn in_dispute(text: &str, other: &str) -> String {
        let words = text.split(' ').collect_vec();
        let marks = disputed(&words, other, &english());
        words.iter().zip(marks).filter(|(_, mark)| *mark).map(|(word, _)| word).join(" ")
    }

    #[test]
    fn only_other_words_are_a_dispute() {
        let text = "Mr. Grey didn't pay twenty-one dollars up stairs.";
        assert_eq!(in_dispute(text, "mister gray did not pay $21, uh, upstairs"), "");
        assert_eq!(
            in_dispute(text, "Mr. Grey did pay twenty-two dollars upstairs"),
            "didn't twenty-one"
        );
        assert_eq!(in_dispute("He lit the lamp.", "Then he lit the great lamp"), "He the");
        assert_eq!(in_dispute("He lit — it.", ""), "He lit — it.");
        assert_eq!(in_dispute("今天 天气 很好。", "今天天汽很好"), "天气");
        assert_eq!(in_dispute("Où est-il ?", "ou est il"), "Où");
    }

    #[test]
    fn a_dispute_and_a_low_probability_both_count_against_a_word() {
        let [agreed, alone, disputed] = [Some(&[false; 2][..]), None, Some(&[true, false])]
            .map(|second| chances(&[0.9; 2], second));
        assert!(agreed[0] > alone[0] && alone[0] > disputed[0]);
        assert!(agreed[1] > disputed[1] && disputed[1] > disputed[0]);
        assert!(
            chances(&[0.0, 0.5, 0.99, 1.0], None)
                .is_sorted_by(|a, b| 0.0 < *a && a < b && *b < 1.0)
        );
    }
}
