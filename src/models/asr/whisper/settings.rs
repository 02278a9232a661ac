//! A window of audio, and the ways to decode it.

use std::sync::Arc;

use super::config::Dimensions;
use super::positions::Positions;
use super::tokens::Token;
use super::vocabulary::Language;
use crate::models::asr::{Task, Timestamps};

/// As much audio as the encoder takes at once, which is up to 30 s.
#[derive(Clone)]
pub struct Window {
    pub features: Arc<[f32]>,
    /// The length that is not padding.
    pub ticks: usize,
    pub positions: Positions,
    /// `None` has the language detected.
    pub language: Option<Language>,
    pub settings: DecoderSettings,
}

/// How a window's tokens are searched for.
#[derive(Clone, Copy, PartialEq)]
pub enum Strategy {
    /// Beam search. With one beam, it is greedy.
    Beams(usize),
    /// A sample at each of [`Strategy::TEMPERATURES`]. They are drawn side by side, as beams are,
    /// which costs little more than one, because they share each reading of the audio.
    Sampling,
}

impl Strategy {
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

/// Decoding options in the terms of one checkpoint. Windows share a batch only if these are equal.
#[derive(Clone, PartialEq)]
pub struct DecoderSettings {
    pub strategy: Strategy,
    pub timestamps: Timestamps,
    pub task: Task,
    /// The tokens that stand for what was said before the audio.
    pub prompt: Arc<[Token]>,
    pub seed: u64,
    /// The encoder's positions, if it is to see fewer than it has.
    pub shortened: Option<usize>,
    /// Whether the padding of a window that is not shortened is thinned.
    pub thins: bool,
    /// Whether decoding stops at the language, with no text.
    pub only_detects: bool,
}

impl DecoderSettings {
    /// The positions of a window, before any thinning.
    pub fn positions(&self, dims: &Dimensions) -> usize {
        self.shortened.unwrap_or(dims.max_source_positions)
    }
}
