//! Which of a window's positions the encoder is run on.
//!
//! Most of a short clip's window is padding. Whisper errs if that is cut off, but its positions differ so
//! little that the middle one of each run can stand for the run, if it counts as many times in every softmax.

use std::iter::repeat_n;

use itertools::chain;

/// The positions after the sound that are all kept.
const MARGIN: usize = 25;
/// The positions of padding that one stands for.
const RUN: usize = 8;

/// The first positions of a window, and one for each [`RUN`] of the rest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Positions {
    kept: usize,
    runs: usize,
}

impl Positions {
    /// Each of so many positions.
    pub fn all(count: usize) -> Self {
        Self { kept: count, runs: 0 }
    }

    /// Those of a window of `count` positions, in which the first `ticks` have sound.
    pub fn thinned(count: usize, ticks: usize) -> Self {
        let runs = count.saturating_sub(ticks + MARGIN) / RUN;
        Self { kept: count - runs * RUN, runs }
    }

    pub fn count(self) -> usize {
        self.kept + self.runs
    }

    /// The frames of features that the convolutions need. They give the same for all of the padding, so one
    /// position of that is enough, with another to keep it from their own padding.
    pub fn frames(self) -> usize {
        2 * (self.kept + if self.runs > 0 { 2 } else { 0 })
    }

    /// For each position: its row of the convolutions' output, its place in the window, and how often it counts.
    pub fn inputs(self) -> [Vec<i64>; 3] {
        let (kept, run) = (self.kept as i64, RUN as i64);
        let middles = (0..self.runs as i64).map(|n| kept + n * run + run / 2);
        [
            chain!(0..kept, repeat_n(kept, self.runs)).collect(),
            chain!(0..kept, middles).collect(),
            chain!(repeat_n(1, self.kept), repeat_n(run, self.runs)).collect(),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sound_is_kept_whole_and_the_counts_make_up_the_window() {
        for ticks in 0..=1500 {
            let positions = Positions::thinned(1500, ticks);
            let [rows, places, counts] = positions.inputs();
            assert_eq!((counts.iter().sum::<i64>(), counts.len()), (1500, positions.count()));
            assert!(places.iter().copied().take(ticks + MARGIN).eq((0..1500).take(ticks + MARGIN)));
            assert!(places.is_sorted_by(|a, b| a < b) && places[places.len() - 1] < 1500);
            assert!(
                2 * rows[rows.len() - 1] < positions.frames() as i64 && positions.frames() <= 3000
            );
        }
        // 4 s and the margin are 225 positions, and the other 1,275 are 159 runs and 3 more.
        assert_eq!(Positions::thinned(1500, 200).count(), 228 + 159);
    }
}
