//! What a family of models tells the table of families about itself.

use std::sync::Arc;

use super::asr::Recognizer;
use crate::error::Result;
use crate::nn::{Checkpoint, Loadable, Loader, PlacedModel, ShortName};

/// The checkpoints that share one architecture, and so one folder of code.
pub struct Family {
    /// What messages call the family.
    pub name: &'static str,
    pub short_names: &'static [ShortName],
    /// Whether a checkpoint belongs to the family.
    pub includes: fn(&Checkpoint) -> Result<bool>,
    pub open: Open,
}

/// How a family's models are opened.
pub enum Open {
    /// As a model that `transcribe` can run.
    Recognizer(fn(PlacedModel) -> Result<Arc<dyn Recognizer>>),
    /// By name and with its defaults, for `earrow setup`. Its SQL function opens it by its own type.
    Other(fn(&Loader, &str) -> Result<Arc<dyn Loadable>>),
}
