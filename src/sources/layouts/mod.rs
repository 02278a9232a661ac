//! The ways in which corpora are laid out.
//!
//! A [`Layout`] looks at a tree of files and returns claims, each a [`Shard`] and the files that it
//! accounts for. The arbiter settles the claims, and the shards that it grants are a [`Corpus`].
//! Each layout is a file in `built_in/`. Those that are a text file of rows build on `manifest/`.
//! Corpora that are loose audio with lists of transcripts are rows of the table in `corpora.rs`.

mod arbiter;
mod archive_shard;
mod arrow_rows;
mod built_in;
mod claim;
mod corpora;
mod corpus;
pub mod derived;
mod describe;
mod find_lists;
mod loose;
mod manifest;
mod manifest_shard;
mod samples;
mod schema;
mod shard;
mod share;
mod splits;
mod transcripts;
mod unread;

pub use self::arrow_rows::ColumnRoles;
pub use self::built_in::BUILT_IN;
pub use self::claim::{Claim, Context, Findings, Layout};
pub use self::corpus::{Corpus, Layouts};
pub use self::manifest::{AudioPaths, ColumnType, Header, PATH_COLUMNS, Search, column_types};
pub use self::samples::audio_rank;
pub use self::shard::{Entries, Explanation, Shard, unique_keys};
pub use self::share::Share;
