//! Diarization: pyannote's segmentation model cuts speech into pieces, and a speaker model embeds those.

mod graph;
mod segmenter;

use std::sync::Arc;

use itertools::Itertools;

pub use self::segmenter::{FAMILY, Segmenter};
use super::speaker::SpeakerEncoder;
use crate::audio::Samples;
use crate::error::{Error, Result};
use crate::nn::Loadable;
use crate::speakers::{Piece, Speaker, SpeakerRules, find_speakers};

/// The pieces of one recording that are embedded at a time.
const GROUP: usize = 128;
/// A piece is embedded at a multiple of a tenth of a second, so that a GPU finds pieces of one length to batch.
const GRAIN: usize = 1600;
const MIN_GRAINS: usize = 4;

/// The two models, and how their results become speakers.
pub struct Diarizer {
    pub segmenter: Arc<Segmenter>,
    pub encoder: Arc<SpeakerEncoder>,
    pub rules: SpeakerRules,
}

impl Diarizer {
    /// The speakers in `samples` at 16 kHz, which are read twice and a few windows at a time.
    pub fn speakers(&self, samples: &dyn Samples) -> Result<Vec<Speaker>> {
        let pieces = self.segmenter.pieces(samples)?;
        let read = |piece: &Piece| {
            let len = (piece.samples.len() / GRAIN).max(MIN_GRAINS) * GRAIN;
            let start =
                usize::midpoint(piece.samples.start, piece.samples.end).saturating_sub(len / 2);
            samples.read_padded(start, len)
        };
        let mut embeddings = Vec::new();
        for group in &pieces.iter().filter(|piece| piece.is_embedded).chunks(GROUP) {
            embeddings.extend(self.encoder.embed_pieces(group.map(read).try_collect()?)?);
        }
        if !embeddings.iter().map(Vec::len).all_equal()
            || embeddings.iter().any(|vector| vector.iter().all(|&x| x == 0.0))
        {
            let name = self.encoder.id().label();
            return Err(Error::data(format!(
                "{name} gave vectors of zeros or of different lengths; is it a speaker model?"
            )));
        }
        find_speakers(&pieces, &embeddings, &self.rules).map_err(Error::internal)
    }
}
