//! SQL over speech corpora.
//!
//! A [`Session`] is a DataFusion session in which shards and folders of audio are tables, and
//! finding, cutting and transcribing speech are functions.
//!
//! ```no_run
//! # async fn example() -> earrow::Result<()> {
//! let session = earrow::Session::new(earrow::Resources::default())?;
//! let query = "SELECT key, transcribe(audio)['text'] FROM read_audio('clips')";
//! session.sql(query).await?.show().await?;
//! # Ok(())
//! # }
//! ```

// Each layer uses only those listed after it.
pub mod cli;

mod session;

mod export;
mod report;

mod dataset;

mod query;

mod sources;

mod models;

mod audio;
mod error;
mod segments;
mod text;
mod workers;

pub use datafusion;

pub use self::error::{Error, ErrorKind, Result};
pub use self::models::Device;
pub use self::query::{Resources, Usage};
pub use self::session::Session;
