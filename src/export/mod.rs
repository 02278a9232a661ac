//! Training sets: the rows of a job or a query, with their audio cut from the originals.
//!
//! An export goes in three steps. [`rows`] runs the query into a temporary file, and hashes what it
//! gave. [`clips`] cuts the audio, recording by recording, while a [`format::FileFormat`] writes the files into
//! a staging area named by that hash, where a rerun finds them. Then [`folder`] moves them into place.
//! For the Hub, that place is in the cache, and [`upload`] sends them on.

mod audiofolder;
mod card;
mod clips;
mod derived;
mod faults;
mod folder;
mod format;
mod hugging_face;
mod kaldi;
pub mod layout;
mod lines;
mod ljspeech;
mod manifests;
mod missing;
mod names;
mod outcomes;
mod paths;
mod private;
mod provenance;
mod record;
mod rows;
mod sample;
mod selection;
mod spill;
mod splits;
mod subtitles;
mod tensors;
mod times;
mod upload;
mod webdataset;
mod write;

pub use self::derived::derived;
pub use self::format::{Format, Split, SubtitleFormat};
pub use self::paths::MovedRoots;
pub use self::rows::is_split_name;
pub use self::selection::RowSelection;
pub use self::splits::Size;
pub use self::upload::is_hub;
pub use self::write::ExportSpec;
