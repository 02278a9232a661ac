//! Speech recognition: what all recognisers share, and a folder for each family of them.

mod aligner;
mod languages;
mod options;
pub mod parakeet;
mod recognizer;
pub mod routing;
mod runs;
mod transcript;
pub mod wav2vec2;
pub mod whisper;
mod words;

pub use self::aligner::{AlignRequest, Aligner};
pub use self::languages::code as language_code;
pub use self::options::{DecodeOption, DecodeOptions, EncoderWindow, Task, Timestamps, Values};
pub use self::recognizer::{CtcModel, Recognizer, TranscribeRequest};
pub use self::transcript::{TimedText, Transcript};
