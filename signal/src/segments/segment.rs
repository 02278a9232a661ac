//! The unit that speech is found, merged and cut in.

/// A stretch of audio, in seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Segment {
    /// Where the segment starts, in seconds.
    pub start: f64,
    /// Where the segment ends, in seconds.
    pub end: f64,
}

impl Segment {
    /// The segment's duration.
    pub fn seconds(&self) -> f64 {
        self.end - self.start
    }
}
