//! Whisper, from a checkpoint to transcripts.
//!
//! A clip's `transcription` cuts it into windows, which wait in the batcher for the `runner` of a
//! thread or a GPU. That encodes a batch of them and runs the `decode` loop on the `network`, whose
//! `graphs` are built here from the weights.

mod config;
mod constraint;
mod decode;
mod decoded;
mod graphs;
mod identify;
mod join;
mod kv_cache;
mod mixed;
mod model;
mod network;
mod positions;
mod runner;
mod search;
mod segments;
mod settings;
mod soft;
mod tokens;
mod transcription;
mod vocabulary;
mod words;

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;

pub use self::model::Whisper;
use self::transcription::Transcription;
use super::{DecodeOptions, Recognizer, TranscribeRequest, Transcript};
use crate::audio::WhisperMel;
use crate::error::Result;
use crate::models::family::{Family, Open};

pub const FAMILY: Family = Family {
    name: "Whisper",
    short_names: &[
        ("tiny", "openai/whisper-tiny"),
        ("tiny.en", "openai/whisper-tiny.en"),
        ("base", "openai/whisper-base"),
        ("base.en", "openai/whisper-base.en"),
        ("small", "openai/whisper-small"),
        ("small.en", "openai/whisper-small.en"),
        ("medium", "openai/whisper-medium"),
        ("medium.en", "openai/whisper-medium.en"),
        // `large` is the newest, as in OpenAI's package. The repository of that name is version 1.
        ("large", "openai/whisper-large-v3"),
        ("large-v1", "openai/whisper-large"),
        ("large-v2", "openai/whisper-large-v2"),
        ("large-v3", "openai/whisper-large-v3"),
        ("large-v3-turbo", "openai/whisper-large-v3-turbo"),
        ("turbo", "openai/whisper-large-v3-turbo"),
    ],
    includes: |checkpoint| checkpoint.has_model_type("whisper"),
    open: Open::Recognizer(|model| Ok(Arc::new(Whisper::open(model)?))),
};

impl Recognizer for Whisper {
    fn kind(&self) -> &'static str {
        "a Whisper model"
    }

    fn rate(&self) -> u32 {
        WhisperMel::RATE
    }

    fn options(&self) -> &'static [&'static str] {
        &[
            "language",
            "task",
            "timestamps",
            "window",
            "beam_size",
            "prompt",
            "fallback",
            "seed",
            "speech_check",
        ]
    }

    fn check(&self, options: &DecodeOptions) -> Result<()> {
        self.language(options).and(self.settings(options)).map(drop)
    }

    fn clips_under_way(&self, options: &DecodeOptions, batch_size: Option<usize>) -> Result<usize> {
        Ok(self.windows_under_way(&self.settings(options)?, batch_size))
    }

    fn transcribe(
        self: Arc<Self>,
        request: TranscribeRequest,
    ) -> BoxFuture<'static, Result<Transcript>> {
        async move { Transcription::new(self, request)?.run().await }.boxed()
    }
}
