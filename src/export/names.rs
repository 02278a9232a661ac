//! Making names unique.

use std::collections::{HashMap, HashSet};

use twox_hash::XxHash3_128;

/// The names that have been given, by their hashes. By default case is ignored, as some file systems do.
#[derive(Default)]
pub struct UniqueNames {
    given: HashSet<u128>,
    repeats: HashMap<String, u64>,
    minds_case: bool,
}

impl UniqueNames {
    pub fn minding_case() -> Self {
        Self { minds_case: true, ..Self::default() }
    }

    /// `plain`, with `-2`, `-3` and so on after it if it has been given before.
    pub fn unique(&mut self, plain: String) -> String {
        let hash = |name: &String| {
            XxHash3_128::oneshot(
                if self.minds_case { name.clone() } else { name.to_lowercase() }.as_bytes(),
            )
        };
        let mut name = plain.clone();
        while !self.given.insert(hash(&name)) {
            name = format!(
                "{plain}-{}",
                self.repeats.entry(plain.clone()).and_modify(|count| *count += 1).or_insert(2)
            );
        }
        name
    }
}
