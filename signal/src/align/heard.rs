//! What alignment takes of a transcript.

use crate::segments::Segment;

/// A word that a recogniser heard.
#[derive(Clone, Copy)]
pub struct HeardWord<'a> {
    /// As the recogniser wrote it.
    pub text: &'a str,
    /// About when it was said.
    pub seconds: Segment,
}
