//! earrow's SQL functions. Each is one file with a [`Function`], and one line in [`ALL`].

mod audio;
mod audio_hash;
mod audio_info;
mod audio_stats;
mod channel;
mod codec_tokens;
mod duration;
mod encode_audio;
mod error_rate;
mod fixed_windows;
mod glue;
mod log_mel;
mod longest_loop;
mod merge_segments;
mod normalize_text;
mod pad_samples;
mod padding;
mod samples;
mod slice;
mod speaker_embedding;
mod split_of;
mod standardize;
mod tokenize;
mod transcribe;
mod vad;
mod values;

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::logical_expr::ScalarUDF;
use datafusion::prelude::SessionContext;
use futures::future::BoxFuture;
use itertools::Itertools;

pub use self::audio_info::{bytes_of, probe};
pub use self::glue::Udf;
pub use self::values::AudioArg;
use super::engine::Engine;
use super::manual::{Choice, Page};
use super::options::Options;
use super::settings::Settings;
use crate::error::{Error, Result};
use crate::models::ModelId;
use crate::sources::reference::AudioRef;

const ALL: &[&Function] = &[
    &audio::AUDIO,
    &audio_hash::AUDIO_HASH,
    &audio_info::AUDIO_INFO,
    &audio_stats::AUDIO_STATS,
    &channel::CHANNEL,
    &codec_tokens::CODEC_TOKENS,
    &duration::DURATION,
    &encode_audio::ENCODE_AUDIO,
    &error_rate::CER,
    &error_rate::WER,
    &fixed_windows::FIXED_WINDOWS,
    &log_mel::LOG_MEL,
    &longest_loop::LONGEST_LOOP,
    &merge_segments::MERGE_SEGMENTS,
    &normalize_text::NORMALIZE_TEXT,
    &pad_samples::PAD_SAMPLES,
    &padding::PADDING,
    &samples::SAMPLES,
    &slice::SLICE,
    &speaker_embedding::SPEAKER_EMBEDDING,
    &split_of::SPLIT_OF,
    &standardize::STANDARDIZE,
    &tokenize::TOKENIZE,
    &transcribe::TRANSCRIBE,
    &vad::VAD,
];

pub fn register(context: &SessionContext, engine: &Arc<Engine>) {
    for function in ALL {
        context.register_udf(ScalarUDF::new_from_impl(Udf::new(function, Arc::clone(engine))));
    }
    error_rate::aggregates().into_iter().for_each(|aggregate| context.register_udaf(aggregate));
}

pub fn named(name: &str, engine: &Arc<Engine>) -> Option<Udf> {
    ALL.iter()
        .find(|function| function.name == name)
        .map(|function| Udf::new(function, Arc::clone(engine)))
}

pub fn pages() -> impl Iterator<Item = Page> {
    let pages = ALL.iter().map(|function| function.page());
    pages.chain([error_rate::CORPUS_WER, error_rate::CORPUS_CER]).sorted_by_key(Page::name)
}

/// A SQL function, as much as is its own.
pub struct Function {
    name: &'static str,
    syntax: &'static str,
    description: &'static str,
    example: &'static str,
    arguments: &'static [Argument],
    /// Optional arguments after those, which must be constants. They are read as options of these names.
    constants: &'static [&'static str],
    /// If there are any, the function takes a struct of them last. All are constants, except those
    /// in [`glue::PER_ROW`]. A kernel is given `key` as one more column.
    options: &'static [Choice],
    returns: fn() -> DataType,
    body: Body,
}

impl Function {
    fn page(&self) -> Page {
        let Self { syntax, description, options, example, .. } = *self;
        Page { syntax, description, options, example }
    }
}

#[derive(Clone, Copy)]
enum Argument {
    /// A reference, or anything that `audio()` makes one from.
    Audio,
    Float,
    Integer,
    List,
    Text,
    Any,
}

enum Body {
    /// Computes a column from columns, once its options are known.
    Pure(BindKernel),
    /// The same, by a model, which a job must keep to.
    WithModel(BindKernel, fn(&Options, &Engine) -> Result<ModelId>),
    /// Reads the audio in its one argument, so it is run by the inference operator.
    Audio(BindCall),
}

type BindKernel = fn(&Options, &Arc<Engine>) -> Result<Kernel>;
type BindCall = fn(&Options, &Arc<Engine>, &Settings) -> Result<Box<dyn AudioCall>>;
type Kernel = Box<dyn Fn(&[ArrayRef]) -> Result<ArrayRef>>;

/// What a call does for each row, which decides how many rows are kept under way.
#[derive(Clone, Copy)]
pub enum Cost {
    /// It is quick, and its result is small.
    Headers,
    /// It decodes.
    Decoding,
    /// It runs a model, whose workers stay busy with this many rows under way.
    Model { window: usize },
}

impl Cost {
    /// That of a model that takes one clip at a time. A long clip holds up the rows behind it, so
    /// each worker has a few.
    fn one_by_one(engine: &Engine) -> Self {
        Self::Model { window: Self::window_of_single_clips(engine) }
    }

    fn window_of_single_clips(engine: &Engine) -> usize {
        4 * engine.workers().threads()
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

    /// The checkpoint that it runs.
    fn model(&self) -> Option<&ModelId> {
        None
    }

    /// Gets its model ready, so that a failure to do so comes before any work.
    fn load(&self) -> Result<()> {
        Ok(())
    }

    /// The result for unreadable audio, if it has one of its own to give in place of NULL.
    fn describe(&self, _error: &Error) -> Option<ArrayRef> {
        None
    }
}
