//! Finding where a text says the same thing over and over, as a decoder that is stuck does.

use itertools::Itertools;

/// How often a phrase must be repeated to be a loop. Twice is emphasis.
const TIMES: usize = 3;
/// The longest phrase that is looked for, in letters. Three of a longer one would not fit in Whisper's window.
const LONGEST_PHRASE: usize = 400;

/// The letters and digits in the longest stretch that is one phrase, three times or more in a row.
pub fn longest_loop(text: &str) -> usize {
    let letters = text.to_lowercase().chars().filter(|c| c.is_alphanumeric()).collect_vec();
    let of_period = |period: usize| {
        let agrees = letters.iter().zip(&letters[period..]).map(|(a, b)| a == b);
        let run = agrees.dedup_with_count().filter(|(_, agrees)| *agrees).map(|(len, _)| len);
        Some(run.max()? + period).filter(|stretch| *stretch >= TIMES * period)
    };
    (1..=LONGEST_PHRASE.min(letters.len() / TIMES)).filter_map(of_period).max().unwrap_or(0)
}
