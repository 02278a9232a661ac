//! Random numbers that depend only on a seed and a key, and so not on order or threads.
//!
//! Users' splits and shuffles rest on these values, so they must never change. `rand` makes no such
//! promise for its distributions, so the values are taken straight from XXH3.

use twox_hash::XxHash3_64;

/// A sequence of random numbers.
pub struct Draws {
    next: u64,
}

impl Draws {
    /// The sequence that `seed` and `key` determine.
    pub fn new(seed: u64, key: &[u8]) -> Self {
        Self { next: XxHash3_64::oneshot_with_seed(seed, key) }
    }

    /// The next number, uniform from 0 up to but not including 1.
    pub fn uniform(&mut self) -> f64 {
        let bits = self.next;
        self.next = XxHash3_64::oneshot(&bits.to_le_bytes());
        (bits >> 11) as f64 / (1_u64 << 53) as f64
    }

    /// An index into `weights`, with a chance in proportion to its weight. At least one must be positive.
    pub fn choose(&mut self, weights: &[f64]) -> usize {
        let mut left = self.uniform() * weights.iter().sum::<f64>();
        let is_reached = |weight: &f64| {
            left -= weight;
            left < 0.0
        };
        weights
            .iter()
            .position(is_reached)
            .or_else(|| weights.iter().rposition(|&weight| weight > 0.0))
            .unwrap_or(0)
    }
}
