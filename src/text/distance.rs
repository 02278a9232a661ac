//! Error rates.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unit {
    /// What stands between white space.
    Word,
    /// A code point, spaces included, once the text is trimmed.
    Character,
}

/// The fewest units to change, add or drop, and the units in the reference.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Errors {
    pub edits: u64,
    pub units: u64,
}

impl Errors {
    pub fn count(unit: Unit, reference: &str, hypothesis: &str) -> Self {
        fn between<T: PartialEq>([reference, hypothesis]: [Vec<T>; 2]) -> Errors {
            let edits = strsim::generic_levenshtein(&reference, &hypothesis);
            Errors { edits: edits as u64, units: reference.len() as u64 }
        }
        match unit {
            Unit::Word => {
                between([reference, hypothesis].map(|text| text.split_whitespace().collect()))
            }
            Unit::Character => {
                between([reference, hypothesis].map(|text| text.trim().chars().collect()))
            }
        }
    }

    /// Against an empty reference, it is the number of edits.
    pub fn rate(self) -> f64 {
        self.edits as f64 / self.units.max(1) as f64
    }
}
