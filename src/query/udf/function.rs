//! What each SQL function defines for itself.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use futures::future::BoxFuture;

use crate::error::{Error, Result};
use crate::nn::{GraphRunner, ModelId};
use crate::query::engine::Engine;
use crate::query::manual::{OptionDoc, Page};
use crate::query::options::Options;
use crate::query::settings::Settings;
use crate::query::user::UserFunction;
use crate::sources::reference::AudioRef;

/// The name of a call's second argument among the options of a row.
pub const SECOND_ARGUMENT: &str = "the second argument";

/// The definition of a SQL function: its documentation, its signature and its body.
pub struct Function {
    pub name: &'static str,
    pub syntax: &'static str,
    pub description: &'static str,
    pub example: &'static str,
    pub arguments: &'static [Argument],
    /// Optional arguments after `arguments`, which must be constants. They are read as options of these names.
    pub constants: &'static [&'static str],
    /// Named options. If there are any, the function takes a struct of them last. All are constants, except those
    /// in [`super::scalar::PER_ROW`]. A kernel is given `key` as one more column.
    pub options: &'static [OptionDoc],
    pub returns: fn() -> DataType,
    pub body: Body,
}

impl Function {
    pub fn page(&self) -> Page {
        let Self { syntax, description, options, example, .. } = *self;
        Page { syntax, description, options, example }
    }
}

/// The type of an argument that may be a column.
#[derive(Clone, Copy)]
pub enum Argument {
    /// A reference, or anything that `audio()` makes one from.
    Audio,
    Float,
    Integer,
    List,
    Text,
    Any,
}

/// How a function computes its result.
pub enum Body {
    /// Computes a column from columns, once its options are known.
    Pure(BindKernel),
    /// Like [`Body::Pure`], by a model that a job must keep to. The second function gives that model.
    WithModel(BindKernel, fn(&Options, &Engine) -> Result<ModelId>),
    /// Reads the audio in its first argument, so it is run by the inference operator. A second argument is
    /// among each row's options, as [`SECOND_ARGUMENT`].
    Audio(BindCall),
    /// Like [`Body::Audio`], by a function that a program has added.
    User(Arc<UserFunction>),
}

type BindKernel = fn(&Options, &Arc<Engine>) -> Result<Kernel>;
type BindCall = fn(&Options, &Arc<Engine>, &Settings) -> Result<Box<dyn AudioCall>>;
/// Computes a column from the columns of the arguments.
pub type Kernel = Box<dyn Fn(&[ArrayRef]) -> Result<ArrayRef>>;

/// What a call does for each row, which decides how many rows are kept under way.
#[derive(Clone, Copy)]
pub enum Cost {
    /// It reads only headers, which is quick.
    Headers,
    /// It decodes the audio.
    Decoding,
    /// It runs a model, whose workers stay busy with this many rows under way.
    Model { window: usize },
}

impl Cost {
    /// The cost of a model that takes one clip at a time.
    pub fn one_by_one(engine: &Engine) -> Self {
        Self::Model { window: GraphRunner::clips_under_way(engine.workers()) }
    }
}

/// A function of audio, with its options bound.
pub trait AudioCall: Send + Sync {
    /// The result for `audio`, as an array of one row. The work is done on the engine's workers.
    /// `row` has the options that come from columns.
    fn evaluate(&self, audio: AudioRef, row: &Options) -> BoxFuture<'static, Result<ArrayRef>>;

    /// The results for all of `audio`, if it has a quicker way to them than row by row.
    fn evaluate_all(&self, _audio: Vec<AudioRef>) -> Option<BoxFuture<'static, Result<ArrayRef>>> {
        None
    }

    fn cost(&self) -> Cost {
        Cost::Headers
    }

    /// The rate at which a row that is under way holds its samples, given the source's. One that streams has none.
    fn rate_held(&self, _source_rate: u32) -> Option<u32> {
        None
    }

    /// The checkpoints that it runs, the main one first.
    fn models(&self) -> Vec<ModelId> {
        Vec::new()
    }

    /// Gets its model ready, so that a failure to do so comes before any work.
    fn load(&self) -> Result<()> {
        Ok(())
    }

    /// Whether only this process can make the call.
    #[cfg(feature = "cluster")]
    fn is_local(&self) -> bool {
        false
    }

    /// The result for unreadable audio, if it has one of its own to give in place of NULL.
    fn describe(&self, _error: &Error) -> Option<ArrayRef> {
        None
    }
}
