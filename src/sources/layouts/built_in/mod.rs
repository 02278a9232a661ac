//! The layouts of corpora that other programs wrote, a file each.

mod audiofolder;
mod commonvoice;
mod folder;
mod kaldi;
mod lhotse;
mod ljspeech;
mod nemo;
mod parquet;
pub mod webdataset;

use super::claim::Layout;

/// The layouts, in order of precedence: a file that several would read goes to the first.
pub const BUILT_IN: &[&dyn Layout] = &[
    &webdataset::WebDataset,
    &parquet::Parquet,
    &kaldi::Kaldi,
    &commonvoice::CommonVoice,
    &ljspeech::LjSpeech,
    &audiofolder::AudioFolder,
    &lhotse::Lhotse,
    &nemo::Nemo,
    &folder::Folder,
];
