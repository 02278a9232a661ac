//! From a clip of any length to its transcript: windows, fallback, and silence.

use std::ops::Range;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::decoded::{Decoded, Quality};
use super::join::{DecodedSpan, join};
use super::model::Whisper;
use super::settings::{DecoderSettings, Strategy, Window};
use super::vocabulary::{Language, SAMPLES_PER_TICK, TICKS_PER_SECOND};
use super::{mixed, soft};
use crate::audio::{WhisperMel, soft_stretches};
use crate::error::Result;
use crate::models::asr::{EncoderWindow, TranscribeRequest, Transcript};
use crate::nn::Priority;

const SECOND: usize = WhisperMel::RATE as usize;
/// No language fills the decoder in this time.
const TOO_SHORT_TO_OVERFLOW: usize = 8 * SECOND;
/// A window that is fitted to its clip is a multiple of this, and has at least this much padding.
const FIT_TICKS: usize = 5 * TICKS_PER_SECOND;
/// Whisper takes a word that fills so short a clip for noise, unless some silence leads up to it.
const ONE_WORD: usize = SECOND * 3 / 4;
const LEAD_IN: usize = SECOND * 3 / 10;

/// The work on one clip.
pub struct Transcription {
    whisper: Arc<Whisper>,
    request: TranscribeRequest,
    settings: DecoderSettings,
    /// `None` has the language detected in each window.
    language: Option<Language>,
    /// The seconds of silence that have been put before the clip.
    lead_in: f64,
}

impl Transcription {
    pub fn new(whisper: Arc<Whisper>, mut request: TranscribeRequest) -> Result<Self> {
        let (language, settings) =
            (whisper.language(&request.options)?, whisper.settings(&request.options)?);
        let (count, mut lead_in) = (request.samples.count(), 0.0);
        if (1..ONE_WORD).contains(&count) {
            request.samples =
                Arc::new([&[0.0; LEAD_IN], &*request.samples.read(0..count)?].concat());
            lead_in = LEAD_IN as f64 / SECOND as f64;
        }
        Ok(Self { whisper, request, settings, language, lead_in })
    }

    /// Decodes the clip's windows, in batches with whatever else is waiting, and joins them.
    pub async fn run(self) -> Result<Transcript> {
        let (whole, clip) = (0..self.request.samples.count(), Arc::new(self));
        let window = clip.whisper.config.dims.max_source_positions * SAMPLES_PER_TICK;
        // Whisper tends to drop the last words of a full window, so a cut leaves it some room.
        let pieces = clip
            .request
            .cut(whole.clone(), if whole.len() > window { window * 28 / 30 } else { window })?;
        let pieces = stream::iter(pieces).map(|piece| Arc::clone(&clip).decode_piece(piece));
        let under_way = clip.whisper.windows_under_way(&clip.settings, clip.request.batch_size);
        let spans = pieces.buffered(under_way).try_concat().await?;
        join(spans, clip.settings.task, clip.request.start, clip.whisper.model.id.label())
    }

    /// Decodes all of `piece`, which mostly takes one window.
    async fn decode_piece(self: Arc<Self>, piece: Range<usize>) -> Result<Vec<DecodedSpan>> {
        // What is left to decode, the last first, each with its language if that is not the one before's.
        let soft_apart = self.apart_from_soft_speech(piece).await?;
        let mut left = soft_apart.into_iter().rev().map(|span| (span, None)).collect_vec();
        let (mut language, mut priority) = (self.language.clone(), Priority::Normal);
        let (mut spans, mut is_mixed) = (Vec::new(), false);
        while let Some((span, own)) = left.pop() {
            let (decoded, is_speech) =
                self.decode(span.clone(), own.or(language), priority).await?;
            (language, priority) = (Some(decoded.detection.language.clone()), Priority::FollowUp);
            let may_be_mixed = self.language.is_none()
                && self.request.options.fallback
                && decoded.detection.language_prob < mixed::DOUBT;
            if is_speech
                && may_be_mixed
                && !is_mixed
                && let Some(parts) =
                    mixed::divide(&self.whisper, &self.request, span.clone()).await?
            {
                left.extend(parts.into_iter().rev().map(|(part, own)| (part, Some(own))));
                is_mixed = true;
                continue;
            }
            if is_speech && self.overflows(&decoded, &span) {
                let parts = self.request.cut(span.clone(), span.len() * 3 / 4)?;
                left.extend(parts.into_iter().rev().map(|part| (part, None)));
                continue;
            }
            let rest = decoded.stopped_at.filter(|_| is_speech);
            left.extend(rest.map(|ticks| (span.start + ticks * SAMPLES_PER_TICK..span.end, None)));
            let offset = span.start as f64 / SECOND as f64 - self.lead_in;
            spans.push(DecodedSpan { decoded, is_speech, is_mixed, offset });
        }
        Ok(spans)
    }

    /// `piece`, divided so that any speech that is far softer than the rest has a span of its own.
    async fn apart_from_soft_speech(&self, piece: Range<usize>) -> Result<Vec<Range<usize>>> {
        let (samples, Some(vad)) = (
            Arc::clone(&self.request.samples),
            self.request.vad.clone().filter(|_| self.request.options.fallback),
        ) else {
            return Ok(vec![piece]);
        };
        let soft = soft_stretches(&samples.read(piece.clone())?, WhisperMel::RATE);
        if soft.is_empty() {
            return Ok(vec![piece]);
        }
        let first = piece.start;
        let spans = self
            .whisper
            .model
            .workers
            .run(move || soft::divide(&samples.read(piece)?, &soft, &vad))
            .await?;
        Ok(spans.into_iter().map(|span| first + span.start..first + span.end).collect())
    }

    /// The best decoding of `span`, and whether it has speech.
    async fn decode(
        self: &Arc<Self>,
        span: Range<usize>,
        language: Option<Language>,
        priority: Priority,
    ) -> Result<(Decoded, bool)> {
        let positions = self.whisper.config.dims.max_source_positions;
        let ticks =
            span.len().div_ceil(SAMPLES_PER_TICK).max(1).next_multiple_of(FIT_TICKS) + FIT_TICKS;
        let fitting = Some(ticks).filter(|&ticks| {
            self.request.options.window == EncoderWindow::Fit && ticks < positions
        });
        let quick = DecoderSettings { shortened: fitting, ..self.settings.clone() };
        let (mut first, mut window, mut is_voiced) =
            self.try_window(&span, &language, quick, priority).await?;
        // The fault may be that of the padding which was left out.
        if window.positions.count() < positions && is_voiced && !first.is_sure() {
            let full = DecoderSettings { thins: false, ..self.settings.clone() };
            (first, window, is_voiced) =
                self.try_window(&span, &language, full, Priority::FollowUp).await?;
        }
        let is_speech = is_voiced && !(self.request.vad.is_some() && first.is_silence());
        if !is_speech
            || !self.request.options.fallback
            || first.quality == Quality::Good
            || self.overflows(&first, &span)
        {
            return Ok((first, is_speech));
        }
        window.settings.strategy = Strategy::Sampling;
        let second = self
            .whisper
            .batcher()?
            .submit(window, self.request.batch_size, Priority::FollowUp)
            .await?;
        Ok((if second.quality < first.quality { second } else { first }, true))
    }

    /// Decodes `span` once. Also gives its window, and whether the VAD finds a voice in it.
    async fn try_window(
        self: &Arc<Self>,
        span: &Range<usize>,
        language: &Option<Language>,
        settings: DecoderSettings,
        priority: Priority,
    ) -> Result<(Decoded, Window, bool)> {
        let (clip, batcher) = (Arc::clone(self), self.whisper.batcher()?);
        let (span, language) = (span.clone(), language.clone());
        // It is queued from the worker, where a batch that is filling up finds it at once.
        let prepared = self.whisper.model.workers.run(move || {
            let TranscribeRequest { samples, vad, batch_size, .. } = &clip.request;
            let samples = &samples.read(span)?;
            let window = clip.whisper.window(samples, language, settings);
            let is_voiced = vad.as_ref().map_or(Ok(true), |vad| vad.has_speech(samples))?;
            Ok((batcher.submit(window.clone(), *batch_size, priority), window, is_voiced))
        });
        let (decoded, window, is_voiced) = prepared.await?;
        Ok((decoded.await?, window, is_voiced))
    }

    /// Whether the span has more to say than the decoder has room for, so that it is decoded in parts.
    fn overflows(&self, decoded: &Decoded, span: &Range<usize>) -> bool {
        self.request.options.fallback
            && decoded.truncated
            && !decoded.loops
            && span.len() > TOO_SHORT_TO_OVERFLOW
    }
}
