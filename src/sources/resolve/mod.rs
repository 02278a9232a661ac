//! From a reference to its bytes, its format and its samples.
//!
//! `resolver.rs` holds the [`Resolver`] and finds bytes. Three files add methods to it, each built
//! on the one before: `decode.rs`, `samples.rs` and `encode.rs`.

mod ark;
pub mod arrays;
mod arrow_file;
mod attempt;
mod blobs;
mod cells;
mod decode;
mod encode;
mod ffmpeg;
mod parquet;
mod pcm;
mod resolver;
mod samples;
mod stretches;
mod table_file;

pub use self::blobs::BlobGuard;
pub use self::cells::audio_in;
pub use self::encode::{Codec, EncodedAudio, Encoding};
pub use self::parquet::ParquetFile;
pub use self::pcm::Info;
pub use self::resolver::{CACHE_BYTES, Resolver};
pub use self::table_file::TableFile;
