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

// Some of the lower layers is only there for the cluster.
#![cfg_attr(not(feature = "cluster"), allow(dead_code, unused_imports))]

// Each layer uses only those listed after it.
pub mod cli;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;

mod layouts;
mod session;

#[cfg(feature = "cluster")]
mod cluster;
mod export;
mod files;
mod report;

mod jobs;

mod query;

mod sources;
mod storage;

mod hub;
mod models;
mod nn;

mod budget;
mod error;
mod home;
mod patience;
mod secrets;
mod workers;

pub use datafusion;
use earrow_signal::{audio, segments, text};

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
