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

// Each layer uses only those listed after it, which `.ci/layers.py` checks.
pub mod cli;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
#[doc(hidden)]
pub mod python;

mod api;

mod session;

mod layouts;

#[cfg(feature = "cluster")]
mod cluster;
mod export;
mod report;

mod jobs;

mod query;

mod models;
mod sources;

mod nn;
mod storage;

mod hub;
mod pypi;

mod download;
mod home;

mod budget;
mod files;
mod patience;
mod workers;

mod error;

mod environment;
mod secrets;

pub use datafusion;
use earrow_signal::{align, audio, copies, segments, speakers, text};

pub use self::api::*;
pub use self::error::{Error, ErrorKind, Result};
pub use self::nn::Device;
pub use self::query::{Resources, Usage};
pub use self::session::Session;

/// Property tests try the same cases on every run, unless `PROPTEST_RNG_SEED` chooses others.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    let usual = Config { failure_persistence: None, ..Config::default() };
    match usual.rng_seed {
        RngSeed::Random => Config { rng_seed: RngSeed::Fixed(0), ..usual },
        RngSeed::Fixed(_) => usual,
    }
}
