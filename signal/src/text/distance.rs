//! Error rates.

use std::collections::HashMap;

use rapidfuzz::distance::levenshtein;

/// What an error rate counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unit {
    /// A run of characters between white space.
    Word,
    /// A code point, spaces included, once the text is trimmed.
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
                Unit::Character => text.trim().chars().map(u32::from).collect(),
                Unit::Word => {
                    let number = |word| {
                        let next = words.len() as u32;
                        *words.entry(word).or_insert(next)
                    };
                    text.split_whitespace().map(number).collect()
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
