//! earrow's SQL functions. Each is one file with a [`Function`], and one line in [`ALL`].

mod align;
mod assign_speakers;
mod audio;
mod audio_hash;
mod audio_info;
mod audio_sketch;
mod audio_stats;
mod audio_tags;
mod channel;
mod cluster_voices;
mod codec_tokens;
mod coverage;
mod cross_check;
mod cut_sentences;
mod der;
mod diarize;
mod duration;
mod encode_audio;
mod error_rate;
mod first_copy;
mod fixed_windows;
mod flatten_turns;
mod log_mel;
mod longest_loop;
mod match_text;
mod merge_segments;
mod merge_turns;
mod normalize_text;
mod pad_samples;
mod padding;
mod samples;
mod slice;
mod speaker_embedding;
mod speech_quality;
mod spell_out;
mod split_of;
mod standardize;
mod tokenize;
mod transcribe;
mod trim_silence;
mod turns;
mod vad;
mod values;
mod words;

use std::sync::Arc;

use datafusion::logical_expr::ScalarUDF;
use datafusion::prelude::SessionContext;
use itertools::Itertools;

pub use self::turns::Turns;
pub use self::words::Word;
use super::engine::Engine;
use super::manual::Page;
use super::udf::{Function, Udf, WindowFunction};
use super::user::UserFunction;

const ALL: &[&Function] = &[
    &align::ALIGN,
    &assign_speakers::ASSIGN_SPEAKERS,
    &audio::AUDIO,
    &audio_hash::AUDIO_HASH,
    &audio_info::AUDIO_INFO,
    &audio_sketch::AUDIO_SKETCH,
    &audio_stats::AUDIO_STATS,
    &audio_tags::AUDIO_TAGS,
    &channel::CHANNEL,
    &codec_tokens::CODEC_TOKENS,
    &coverage::COVERAGE,
    &cross_check::CROSS_CHECK,
    &cut_sentences::CUT_SENTENCES,
    &der::DER,
    &der::DIARIZATION_ERRORS,
    &diarize::DIARIZE,
    &diarize::VOICES,
    &duration::DURATION,
    &encode_audio::ENCODE_AUDIO,
    &error_rate::CER,
    &error_rate::WER,
    &fixed_windows::FIXED_WINDOWS,
    &flatten_turns::FLATTEN_TURNS,
    &log_mel::LOG_MEL,
    &longest_loop::LONGEST_LOOP,
    &match_text::MATCH_TEXT,
    &merge_segments::MERGE_SEGMENTS,
    &merge_turns::MERGE_TURNS,
    &normalize_text::NORMALIZE_TEXT,
    &pad_samples::PAD_SAMPLES,
    &padding::PADDING,
    &samples::SAMPLES,
    &slice::SLICE,
    &speaker_embedding::SPEAKER_EMBEDDING,
    &speech_quality::SPEECH_QUALITY,
    &spell_out::SPELL_OUT,
    &split_of::SPLIT_OF,
    &standardize::STANDARDIZE,
    &tokenize::TOKENIZE,
    &transcribe::TRANSCRIBE,
    &trim_silence::TRIM_SILENCE,
    &vad::VAD,
];

const WINDOWS: &[&WindowFunction] = &[&cluster_voices::CLUSTER_VOICES, &first_copy::FIRST_COPY];

pub fn register(context: &SessionContext, engine: &Arc<Engine>) {
    for function in ALL {
        context.register_udf(ScalarUDF::new_from_impl(Udf::new(function, Arc::clone(engine))));
    }
    error_rate::aggregates().into_iter().for_each(|aggregate| context.register_udaf(aggregate));
    WINDOWS.iter().for_each(|window| context.register_udwf(window.udf(engine.resolver.budget())));
    engine
        .user_functions
        .all()
        .iter()
        .for_each(|function| register_user_function(context, engine, function));
}

pub fn register_user_function(
    context: &SessionContext,
    engine: &Arc<Engine>,
    function: &Arc<UserFunction>,
) {
    context.register_udf(ScalarUDF::new_from_impl(Udf::added(function, Arc::clone(engine))));
}

/// The function called `name`, for a call that another process has described.
#[cfg(feature = "cluster")]
pub fn named(name: &str, engine: &Arc<Engine>) -> Option<Udf> {
    ALL.iter()
        .find(|function| function.name == name)
        .map(|function| Udf::new(function, Arc::clone(engine)))
}

pub fn pages() -> impl Iterator<Item = Page> {
    let pages =
        ALL.iter().map(|function| function.page()).chain(WINDOWS.iter().map(|window| window.page));
    pages.chain([error_rate::CORPUS_WER, error_rate::CORPUS_CER]).sorted_by_key(Page::name)
}
