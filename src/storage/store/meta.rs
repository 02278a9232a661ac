//! The types that listings of every kind of store have in common.

/// What a listing tells about a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Meta {
    pub size: u64,
    /// Changes whenever the file is written. A copy has a new stamp, so a change does not prove
    /// that the content differs.
    pub stamp: u64,
    /// When it was last written, in seconds since 1970.
    pub modified: i64,
}

/// How far a listing goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    Children,
    Descendants,
}
