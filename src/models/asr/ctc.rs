//! What alignment needs of a recogniser with a CTC head.

use std::sync::Arc;

use futures::future::BoxFuture;

use super::recognizer::TranscribeRequest;
use crate::align::{Alphabet, Frames};
use crate::error::Result;
use crate::nn::Loadable;

/// A model that gives the probability of each token of an alphabet in each frame.
pub trait CtcModel: Loadable {
    /// Its tokens for speech in `language`, if that is known.
    fn alphabet(&self, language: Option<&str>) -> Result<Arc<dyn Alphabet>>;

    /// Loads the graph that gives its frames.
    fn load_for_alignment(&self) -> Result<()> {
        self.load()
    }

    /// The samples from one frame to the next.
    fn hop(&self) -> usize;

    /// The frames of a clip of any length, with times from its start.
    fn frames(self: Arc<Self>, request: TranscribeRequest) -> BoxFuture<'static, Result<Frames>>;
}
