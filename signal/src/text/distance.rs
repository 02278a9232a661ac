//! Error rates.

use std::collections::HashMap;
use std::sync::LazyLock;

use rapidfuzz::distance::levenshtein;
use regex::Regex;

use super::words::UNSPACED;

static WORD: LazyLock<Regex> =
    LazyLock::new(|| regex(format!(r"[{UNSPACED}]\p{{M}}*|[^\s{UNSPACED}]+")));
static SPACED_LETTER: LazyLock<Regex> = LazyLock::new(|| regex(format!(r"\s*([{UNSPACED}])\s*")));

fn regex(pattern: String) -> Regex {
    Regex::new(&pattern).expect("the pattern is valid")
}

/// What an error rate counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unit {
    /// A run of characters between white space, or one letter of a script without spaces, such as Chinese.
    Word,
    /// A code point of the trimmed text. Spaces count, except beside a letter of a script without spaces.
    Character,
}

/// The edit distance between a reference and a hypothesis, with the length of the reference.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Errors {
    /// The fewest units to substitute, insert or delete.
    pub edits: u64,
    /// The number of units in the reference.
    pub units: u64,
}

impl Errors {
    /// Compares `hypothesis` with `reference`, `unit` by `unit`.
    pub fn count(unit: Unit, reference: &str, hypothesis: &str) -> Self {
        let mut words = HashMap::new();
        let [reference, hypothesis]: [Vec<u32>; 2] =
            [reference, hypothesis].map(|text| match unit {
                Unit::Character => {
                    SPACED_LETTER.replace_all(text.trim(), "$1").chars().map(u32::from).collect()
                }
                Unit::Word => {
                    let number = |word| {
                        let next = words.len() as u32;
                        *words.entry(word).or_insert(next)
                    };
                    WORD.find_iter(text).map(|word| word.as_str()).map(number).collect()
                }
            });
        // With a hint, the search starts in a narrow band and widens it, so like texts cost little.
        let options = levenshtein::Args::default().score_hint(32);
        let edits = levenshtein::distance_with_args(
            reference.iter().copied(),
            hypothesis.iter().copied(),
            &options,
        );
        Self { edits: edits as u64, units: reference.len() as u64 }
    }

    /// The edits per unit of the reference, or the number of edits if the reference is empty.
    pub fn rate(self) -> f64 {
        self.edits as f64 / self.units.max(1) as f64
    }
}
