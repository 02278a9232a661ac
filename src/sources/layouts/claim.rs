//! What a layout is, and what it says about a tree of files.

use std::sync::Arc;

use super::shard::Shard;
use crate::error::Result;
use crate::storage::{FileId, Tree};

/// One way in which a corpus is laid out.
pub trait Layout: Send + Sync {
    /// What the `layout` option calls it.
    fn name(&self) -> &'static str;

    /// Finds the shards of this layout in `tree`. It may read files, but changes and logs nothing.
    ///
    /// All files are reached through the tree and its paths, so that they may be in an archive.
    fn detect(&self, tree: &Tree, mode: Mode) -> Result<Findings>;
}

/// Why a layout is asked to look at a tree.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// Every layout is asked, so each claims only what it recognises.
    Automatic,
    /// The user chose this layout, so it claims the named files whatever they are called.
    Forced,
}

/// A shard that a layout has found, and the files that the shard accounts for.
pub struct Claim {
    pub shard: Arc<dyn Shard>,
    pub files: Vec<FileId>,
    /// Whether `files` are manifests that speak for their folders. Audio there that they leave out,
    /// such as Common Voice's invalid clips, is then no part of the corpus.
    pub covers_folder: bool,
}

impl Claim {
    /// A claim to `files` and to nothing near them.
    pub fn new(shard: impl Shard + 'static, files: Vec<FileId>) -> Self {
        Self { shard: Arc::new(shard), files, covers_folder: false }
    }
}

/// What a layout has found in a tree.
#[derive(Default)]
pub struct Findings {
    pub claims: Vec<Claim>,
    /// Other files that belong to the claimed shards, such as Kaldi's `text`. They do not count as
    /// unclaimed, but another layout may read them too.
    pub companions: Vec<FileId>,
    /// Warnings about files that are named like this layout's, and are not.
    pub warnings: Vec<String>,
}

impl FromIterator<Claim> for Findings {
    fn from_iter<T: IntoIterator<Item = Claim>>(claims: T) -> Self {
        Self { claims: claims.into_iter().collect(), ..Self::default() }
    }
}
