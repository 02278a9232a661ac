//! The ways in which corpora are laid out.
//!
//! A [`Layout`] looks at a tree of files and returns claims, each a [`Shard`] and the files that it
//! accounts for. The arbiter settles the claims, and the shards that it grants are a [`Corpus`].
//! Each layout is a file in `built_in/`. Those that are a text file of rows build on `manifest/`.

mod arbiter;
mod arrow_rows;
mod built_in;
mod claim;
mod corpus;
pub mod derived;
mod manifest;
mod samples;
mod schema;
mod shard;
mod share;

pub use self::arrow_rows::ColumnRoles;
pub use self::built_in::BUILT_IN;
pub use self::claim::{Claim, Findings, Layout, Mode};
pub use self::corpus::{Corpus, Layouts};
pub use self::manifest::AudioPaths;
pub use self::samples::{TEXT, audio_rank};
pub use self::shard::{Entries, Shard, unique_keys};
pub use self::share::Share;
