//! The layouts of corpora that other programs wrote, a file each.

mod archive;
mod audiofolder;
mod commonvoice;
mod folder;
mod gigaspeech;
mod kaldi;
pub mod lhotse;
mod ljspeech;
pub mod nemo;
mod speechbrain;
mod stm;
mod tables;
mod transcripts;
mod voxpopuli;
mod webdataset;

use super::claim::Layout;
use crate::sources::reference::TableFormat;

pub const ARCHIVE: &dyn Layout = &archive::Archives;
pub const FOLDER: &dyn Layout = &folder::Folder;
pub const TRANSCRIPTS: &dyn Layout = &transcripts::Transcripts;
pub const WEBDATASET: &dyn Layout = &webdataset::WebDataset;

/// The layouts, in order of precedence: a file that several would read goes to the first.
pub const BUILT_IN: &[&dyn Layout] = &[
    &tables::Tables(TableFormat::Parquet),
    &tables::Tables(TableFormat::Arrow),
    &kaldi::Kaldi,
    &commonvoice::CommonVoice,
    &voxpopuli::VoxPopuli,
    &speechbrain::SpeechBrain,
    &ljspeech::LjSpeech,
    &audiofolder::AudioFolder,
    &gigaspeech::GigaSpeech,
    &lhotse::Lhotse,
    &nemo::Nemo,
    &stm::Stm,
    TRANSCRIPTS,
    ARCHIVE,
    WEBDATASET,
    FOLDER,
];
