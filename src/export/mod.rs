//! Training sets: the rows of a job or a query, with their audio cut from the originals.
//!
//! An export goes in three steps. [`rows`] runs the query into a temporary file, and hashes what it
//! gave. [`clips`] cuts the audio, recording by recording, while a [`format::FileFormat`] writes the files into
//! a staging area named by that hash, where a rerun finds them. Then [`folder`] moves them into place.

mod card;
mod clips;
mod derived;
mod folder;
mod format;
mod hugging_face;
pub mod layout;
mod manifests;
mod missing;
mod names;
mod outcomes;
mod paths;
mod private;
mod provenance;
mod rows;
mod sample;
mod selection;
mod spill;
mod splits;
mod subtitles;
mod tensors;
mod times;
mod webdataset;
mod write;

pub use self::derived::derived;
pub use self::format::{Format, Split, SubtitleFormat};
pub use self::paths::MovedRoots;
pub use self::rows::is_split_name;
pub use self::selection::RowSelection;
pub use self::splits::Size;
pub use self::write::ExportSpec;
