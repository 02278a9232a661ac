//! The ways to decode.

use std::sync::Arc;

use super::config::Sizes;
use super::vocabulary::Token;

#[derive(Clone, Copy, PartialEq)]
pub enum Timestamps {
    None,
    Segments,
    /// And segments too.
    Words,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Task {
    Transcribe,
    /// Into English.
    Translate,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Strategy {
    /// Beam search. With one beam, it is greedy.
    Beams(usize),
    /// A sample at each of [`Strategy::TEMPERATURES`]. They are drawn side by side, as beams are,
    /// which costs little more than one, because they share each reading of the audio.
    Sampling,
}

impl Strategy {
    pub const MAX_BEAMS: usize = 16;
    pub const TEMPERATURES: [f64; 5] = [0.2, 0.4, 0.6, 0.8, 1.0];

    /// The rows of a batch that one window takes.
    pub fn width(self) -> usize {
        match self {
            Self::Beams(beams) => beams,
            Self::Sampling => Self::TEMPERATURES.len(),
        }
    }

    /// How many of a row's best next tokens are looked at.
    pub fn candidates(self) -> usize {
        match self {
            Self::Beams(1) => 1,
            // One may be the end of text, which fills no beam.
            Self::Beams(beams) => beams + 1,
            Self::Sampling => 32,
        }
    }
}

/// What the windows of a batch have in common.
#[derive(Clone, PartialEq)]
pub struct Style {
    pub strategy: Strategy,
    pub timestamps: Timestamps,
    pub task: Task,
    /// From [`super::Whisper::prompt`].
    pub prompt: Arc<[Token]>,
    pub seed: u64,
    /// The encoder's positions, if it is to see fewer than it has.
    pub shortened: Option<usize>,
    /// `None` leaves it to the memory that there is.
    pub batch_size: Option<usize>,
}

impl Style {
    /// Greedy, with nothing added.
    pub fn plain() -> Self {
        Self {
            strategy: Strategy::Beams(1),
            timestamps: Timestamps::None,
            task: Task::Transcribe,
            prompt: Arc::default(),
            seed: 0,
            shortened: None,
            batch_size: None,
        }
    }

    pub(super) fn positions(&self, sizes: &Sizes) -> usize {
        self.shortened.unwrap_or(sizes.max_source_positions)
    }
}

#[derive(Clone)]
pub struct Options {
    pub style: Style,
    /// Whether a window that comes out badly is tried again.
    pub fallback: bool,
    /// Whether a short clip is first tried in a short window.
    pub fits_window: bool,
}
