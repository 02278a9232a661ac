//! From a clip of any length to its transcript: windows, second tries, and silence.

use std::ops::Range;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::Whisper;
use super::batch::Window;
use super::decoded::{Decoded, Verdict};
use super::join::Heard;
use super::options::{Options, Strategy, Style};
use super::queue::Turn;
use super::vocabulary::{Language, TICKS_PER_SECOND};
use crate::audio::Samples;
use crate::error::Result;
use crate::models::{Silero, Transcript};
use crate::segments::split_at_quietest;

const SECOND: usize = Whisper::RATE as usize;
pub const SAMPLES_PER_TICK: usize = SECOND / TICKS_PER_SECOND;
/// The frame over which loudness is measured.
const TENTH: usize = SECOND / 10;
/// No language fills the decoder in this time.
const TOO_SHORT_TO_OVERFLOW: usize = 8 * SECOND;
/// A window that is fitted to its clip is a multiple of this, and has at least this much padding.
const FIT_TICKS: usize = 5 * TICKS_PER_SECOND;

pub struct Clip {
    pub whisper: Arc<Whisper>,
    pub options: Options,
    /// If it is there, a window in which it hears no speech has no text. Whisper has words for any
    /// sound, and the larger models are sure of them.
    pub silero: Option<Arc<Silero>>,
    /// `None` to detect it in each window.
    pub language: Option<Language>,
    /// At [`Whisper::RATE`].
    pub samples: Arc<dyn Samples>,
}

impl Clip {
    /// Its windows are decoded in batches with whatever else is waiting. Times count from `start`, in seconds.
    pub async fn transcribe(self, start: f64) -> Result<Transcript> {
        let (whole, clip) = (0..self.samples.count(), Arc::new(self));
        let window = clip.whisper.blueprint.sizes.max_source_positions * SAMPLES_PER_TICK;
        // Whisper tends to drop the last words of a full window, so a cut leaves it some room.
        let pieces =
            clip.cut(whole.clone(), if whole.len() > window { window * 28 / 30 } else { window })?;
        let pieces = stream::iter(pieces).map(|piece| Arc::clone(&clip).hear(piece));
        let heard =
            pieces.buffered(clip.whisper.clips_under_way(&clip.options)).try_concat().await?;
        Transcript::join(heard, clip.options.style.task, start)
    }

    /// Decodes all of `piece`, which mostly takes one window.
    async fn hear(self: Arc<Self>, piece: Range<usize>) -> Result<Vec<Heard>> {
        let (mut heard, mut left) = (Vec::new(), vec![piece]);
        let (mut language, mut turn) = (self.language.clone(), Turn::First);
        while let Some(span) = left.pop() {
            let (decoded, is_speech) = self.decode(span.clone(), language, turn).await?;
            (language, turn) = (Some(decoded.opening.language.clone()), Turn::Again);
            if is_speech && self.overflows(&decoded, &span) {
                left.extend(self.cut(span.clone(), span.len() * 3 / 4)?.into_iter().rev());
                continue;
            }
            let rest = decoded.stopped_at.filter(|_| is_speech);
            left.extend(rest.map(|ticks| span.start + ticks * SAMPLES_PER_TICK..span.end));
            heard.push(Heard { decoded, is_speech, offset: span.start as f64 / SECOND as f64 });
        }
        Ok(heard)
    }

    /// The soundest decoding of `span`, and whether it has speech.
    async fn decode(
        self: &Arc<Self>,
        span: Range<usize>,
        language: Option<Language>,
        turn: Turn,
    ) -> Result<(Decoded, bool)> {
        let positions = self.whisper.blueprint.sizes.max_source_positions;
        let ticks =
            span.len().div_ceil(SAMPLES_PER_TICK).max(1).next_multiple_of(FIT_TICKS) + FIT_TICKS;
        let fitting = Some(ticks).filter(|&ticks| self.options.fits_window && ticks < positions);
        let (mut first, mut window, mut is_voiced) =
            self.try_window(&span, &language, fitting, turn).await?;
        if fitting.is_some() && is_voiced && !first.is_sure() {
            (first, window, is_voiced) =
                self.try_window(&span, &language, None, Turn::Again).await?;
        }
        let is_speech = is_voiced && !(self.silero.is_some() && first.is_silence());
        if !is_speech
            || !self.options.fallback
            || first.verdict == Verdict::Sound
            || self.overflows(&first, &span)
        {
            return Ok((first, is_speech));
        }
        window.style.strategy = Strategy::Sampling;
        let second = self.whisper.queue()?.submit(window, Turn::Again).await?;
        Ok((if second.verdict < first.verdict { second } else { first }, true))
    }

    /// Decodes `span` once. Also gives its window, and whether Silero hears a voice in it.
    async fn try_window(
        self: &Arc<Self>,
        span: &Range<usize>,
        language: &Option<Language>,
        shortened: Option<usize>,
        turn: Turn,
    ) -> Result<(Decoded, Window, bool)> {
        let (clip, queue) = (Arc::clone(self), self.whisper.queue()?);
        let (span, language) = (span.clone(), language.clone());
        // It is queued from the worker, where a batch that is filling up finds it at once.
        let prepared = self.whisper.model.placement.workers.run(move || {
            let (samples, style) = (&clip.samples.read(span)?, clip.options.style.clone());
            let window = clip.whisper.window(samples, language, &Style { shortened, ..style });
            let is_voiced =
                clip.silero.as_ref().map_or(Ok(true), |silero| silero.hears_speech(samples))?;
            Ok((queue.submit(window.clone(), turn), window, is_voiced))
        });
        let (decoded, window, is_voiced) = prepared.await?;
        Ok((decoded.await?, window, is_voiced))
    }

    /// Whether the span has more to say than the decoder has room for, so that it is decoded in parts.
    fn overflows(&self, decoded: &Decoded, span: &Range<usize>) -> bool {
        self.options.fallback
            && decoded.truncated
            && !decoded.loops
            && span.len() > TOO_SHORT_TO_OVERFLOW
    }

    /// Cuts `span` where it is quietest, into pieces of at most `longest`.
    fn cut(&self, span: Range<usize>, longest: usize) -> Result<Vec<Range<usize>>> {
        if span.len() <= longest {
            return Ok(vec![span]);
        }
        let level = self.samples.energies(span.clone(), TENTH)?;
        let pieces = split_at_quietest(0..span.len(), longest, &level, TENTH);
        Ok(pieces
            .into_iter()
            .map(|piece| span.start + piece.start..span.start + piece.end)
            .collect())
    }
}
