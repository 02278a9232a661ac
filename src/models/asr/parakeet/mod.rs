//! NVIDIA's Parakeet: a FastConformer with a CTC head or a token-and-duration transducer.
//!
//! A clip's `transcription` cuts it into pieces, whose features wait in the batcher for the `runner`
//! of a thread or a GPU. That runs the `graphs` and the `decode` loop, and the `vocabulary` makes
//! words of the tokens.

mod config;
mod decode;
mod graphs;
mod model;
mod runner;
mod transcription;
mod vocabulary;

use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use self::config::{Head, MAX_SAMPLES};
use self::model::Parakeet;
use self::runner::Heard;
use super::{CtcModel, DecodeOptions, Recognizer, TranscribeRequest, Transcript, languages};
use crate::align::{Alphabet, Frames};
use crate::audio::NemoMel;
use crate::error::Result;
use crate::models::family::{Family, Open};
use crate::nn::Priority;

pub const FAMILY: Family = Family {
    name: "Parakeet",
    short_names: &[("parakeet", "nvidia/parakeet-tdt-0.6b-v3")],
    includes: |checkpoint| {
        Ok(checkpoint.has_model_type("parakeet_tdt")?
            || checkpoint.has_model_type("parakeet_ctc")?)
    },
    open: Open::Recognizer(|model| Ok(Arc::new(Parakeet::open(model)?))),
};

impl Recognizer for Parakeet {
    fn kind(&self) -> &'static str {
        "a Parakeet model"
    }

    fn rate(&self) -> u32 {
        NemoMel::RATE
    }

    fn options(&self) -> &'static [&'static str] {
        &["language", "timestamps", "fallback", "speech_check", "other_model"]
    }

    fn knows(&self, language: &str) -> bool {
        match &self.vocabulary.languages {
            Some(known) => known.iter().any(|code| code == language),
            None => languages::is_code(language),
        }
    }

    fn ctc(self: Arc<Self>) -> Option<Arc<dyn CtcModel>> {
        matches!(self.config.head, Head::Ctc { .. }).then(|| self as _)
    }

    fn clips_under_way(&self, _: &DecodeOptions, batch_size: Option<usize>) -> Result<usize> {
        Ok(self.pieces_under_way(batch_size))
    }

    fn transcribe(
        self: Arc<Self>,
        request: TranscribeRequest,
    ) -> BoxFuture<'static, Result<Transcript>> {
        transcription::transcribe(self, request).boxed()
    }
}

impl CtcModel for Parakeet {
    fn alphabet(&self, _: Option<&str>) -> Result<Arc<dyn Alphabet>> {
        Ok(Arc::clone(&self.vocabulary) as _)
    }

    fn hop(&self) -> usize {
        self.config.encoder.hop()
    }

    fn frames(self: Arc<Self>, request: TranscribeRequest) -> BoxFuture<'static, Result<Frames>> {
        async move {
            let pieces = request.cut(0..request.samples.count(), MAX_SAMPLES)?;
            let heard = stream::iter(pieces.clone())
                .map(|piece| self.hear(&request, piece, Priority::Normal));
            let heard: Vec<_> =
                heard.buffered(self.pieces_under_way(request.batch_size)).try_collect().await?;
            let mut all = Frames::default();
            for (piece, heard) in pieces.into_iter().zip(heard) {
                if let Some(Heard::Frames(frames)) = heard {
                    all.append(frames, piece.start as f64 / f64::from(NemoMel::RATE));
                }
            }
            Ok(all)
        }
        .boxed()
    }
}
