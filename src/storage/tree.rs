//! A tree of named files: those in a folder, below a prefix of a store, or in an archive.

use std::ops::Index;
use std::sync::Arc;

use super::reader::FileReader;
use super::tree_path::{TreeFile, TreePath};

/// The position of a file in a [`Tree`]. Hiding other files does not change it.
pub type FileId = usize;

/// The files below one root, listed once. A clone shares the listing, and hides files on its own.
#[derive(Clone)]
pub struct Tree {
    /// The folder that the files' names start at, in its canonical form.
    pub root: TreePath,
    /// Whether the listing has all that the root holds, and not just some named or matching files.
    pub is_whole: bool,
    /// Opens the files.
    pub reader: Arc<FileReader>,
    files: Arc<Vec<TreeFile>>,
    states: Vec<FileState>,
}

#[derive(Clone, Copy, PartialEq)]
enum FileState {
    Listed,
    Named,
    Hidden,
}

impl Tree {
    /// A tree of `files`, which are sorted by name. `is_named` tells those that the user gave one by one.
    pub fn new(
        root: TreePath,
        files: Vec<TreeFile>,
        is_whole: bool,
        is_named: impl Fn(&TreeFile) -> bool,
        reader: &Arc<FileReader>,
    ) -> Self {
        let state = |file| if is_named(file) { FileState::Named } else { FileState::Listed };
        let states = files.iter().map(state).collect();
        Self { root, is_whole, reader: Arc::clone(reader), files: Arc::new(files), states }
    }

    /// The ids of the files that are not hidden, in the order of their names.
    pub fn ids(&self) -> impl Iterator<Item = FileId> + Clone {
        (0..self.files.len()).filter(|&id| self.states[id] != FileState::Hidden)
    }

    /// The files that are not hidden, sorted by name.
    pub fn files(&self) -> impl Iterator<Item = &TreeFile> + Clone {
        self.ids().map(|id| &self.files[id])
    }

    /// The lowest id that no file has, hidden or not.
    pub fn id_limit(&self) -> FileId {
        self.files.len()
    }

    /// The id of `file`, which must be borrowed from this tree.
    pub fn id(&self, file: &TreeFile) -> FileId {
        self.files.element_offset(file).expect("the file is borrowed from this tree")
    }

    /// The id of the file called `name`, unless it is hidden.
    pub fn find(&self, name: &str) -> Option<FileId> {
        let found = self.files.binary_search_by(|file| file.name.as_str().cmp(name));
        found.ok().filter(|&id| self.states[id] != FileState::Hidden)
    }

    /// Whether the user gave `file` by its own name, and not through its folder or a glob.
    pub fn is_named(&self, file: &TreeFile) -> bool {
        self.states[self.id(file)] == FileState::Named
    }

    /// Leaves the files `ids` out of this tree from now on.
    pub fn hide(&mut self, ids: impl IntoIterator<Item = FileId>) {
        ids.into_iter().for_each(|id| self.states[id] = FileState::Hidden);
    }

    /// Treats the named files that `forget` accepts as if they had come with their folder.
    pub fn forget_naming(&mut self, forget: impl Fn(&TreeFile) -> bool) {
        for (file, state) in self.files.iter().zip(&mut self.states) {
            if *state == FileState::Named && forget(file) {
                *state = FileState::Listed;
            }
        }
    }
}

impl Index<FileId> for Tree {
    type Output = TreeFile;

    fn index(&self, id: FileId) -> &TreeFile {
        &self.files[id]
    }
}
