//! Signal processing: decoding and encoding, mixing down, resampling and spectrograms.

mod decode;
mod encode;
mod filterbank;
mod level;
mod mel;
mod mono;
mod opus;
mod resample;
mod samples;
mod stats;

pub use decode::{Decoder, Format, RATES};
pub use encode::{Container, encode};
pub use level::{energies, is_steady, standardize};
pub use mel::{SpeechT5Mel, WhisperMel, XVectorMel};
pub use mono::decode_mono;
pub use opus::{OPUS_RATE, encode_opus};
pub use resample::Resampler;
pub use samples::Samples;
pub use stats::{Meter, Stats, normalize_loudness};

/// Why bytes did not become samples.
#[derive(Debug, thiserror::Error)]
pub enum AudioError {
    #[error("{0}")]
    Corrupt(String),
    /// Possibly sound, but not in a form built in. The text completes "the file is …".
    #[error("is {0}")]
    Unsupported(String),
    #[error("{0}")]
    OverLimit(String),
    /// The reader or the sink failed; the audio itself may be fine.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

pub type Result<T> = std::result::Result<T, AudioError>;
