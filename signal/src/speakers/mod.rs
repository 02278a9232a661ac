//! Who speaks when.
//!
//! A [`Timeline`] gathers a segmentation model's overlapping windows and cuts the speech into short
//! [`Piece`]s. [`find_speakers`] clusters those by their embeddings, and [`cluster_voices`] does the
//! same for the speakers of many recordings. The rest works on [`Turn`]s, wherever they come from.

mod chunks;
mod clusters;
mod corpus;
mod diarize;
mod error_rate;
mod neighbours;
mod timeline;
mod turn;
mod voice;

pub use chunks::{SpeakerChunk, chunks_by_speaker};
pub use corpus::{CorpusVoice, cluster_voices};
pub use diarize::{Speaker, SpeakerRules, find_speakers};
pub use error_rate::{DiarizationErrors, Scoring};
pub use neighbours::IndexError;
pub use timeline::{Piece, Timeline};
pub use turn::{Floor, Turn, flatten};
pub use voice::unit;
