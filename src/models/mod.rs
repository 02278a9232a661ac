//! The models, a folder each, and the table of their families.

pub mod asr;
pub mod diarizer;
pub mod dnsmos;
pub mod encodec;
mod family;
mod registry;
pub mod silero;
pub mod speaker;
mod tokenizer;

pub use self::registry::Models;
pub use self::tokenizer::Tokenizer;
