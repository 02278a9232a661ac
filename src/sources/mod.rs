//! What the files of a corpus mean: finding the recordings in them, and turning references into samples.

pub mod columns;
pub mod csv;
pub mod layouts;
pub mod lists;
pub mod npy;
pub mod record;
pub mod reference;
pub mod resolve;
pub mod subtitles;
pub mod text_file;
pub mod texts;

pub use self::resolve::{Info, Resolver};
