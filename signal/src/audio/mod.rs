//! Signal processing: decoding and encoding, mixing down, resampling and spectrograms.

mod decode;
mod encode;
mod error;
mod filterbank;
mod level;
mod mel;
mod mono;
mod opus;
mod resample;
mod samples;
mod speaker_mel;
mod stats;

pub use decode::{Decoder, Format, RATES, Tags, Timeline, has_one_timeline, is_transport_stream};
pub use encode::{Container, encode};
pub use error::{AudioError, Result};
pub use level::{energies, is_steady, loud_span, soft_stretches, standardize};
pub use mel::{NemoMel, SpeechT5Mel, WhisperMel};
pub use mono::{MIX_FRAMES, decode_mono};
pub use opus::{OPUS_RATE, OpusQuality, encode_opus};
pub use resample::Resampler;
pub use samples::{Excerpt, Samples};
pub use speaker_mel::{Ge2eMel, KaldiFbank, XVectorMel};
pub use stats::{Meter, Stats, normalize_loudness};
