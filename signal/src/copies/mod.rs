//! Finding the same recording again after it was coded lossily, resampled, trimmed or turned down.
//!
//! A recording's [`sketch`] is a few hundred landmarks: constellations of four spectral peaks. About a
//! third of them survive a codec, and two unrelated recordings hardly ever share one.

mod search;
mod sketch;

pub use search::first_copies;
pub use sketch::{SKETCH_RATE, sketch};
