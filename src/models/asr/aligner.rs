//! Putting a transcript to its clip, with the model that suits its language.

use std::sync::Arc;

use itertools::Itertools;

use super::routing::{Catalog, DETECTOR, Helper, SPAN_SECONDS};
use super::{CtcModel, DecodeOptions, Recognizer, Timestamps, TranscribeRequest, languages};
use crate::align::{self, Alignment, Frames, HeardWord};
use crate::budget::too_large;
use crate::error::{Error, ErrorKind, Result};
use crate::nn::ModelId;
use crate::segments::Segment;
use crate::workers::Workers;

const ENGLISH: &str = "en";
/// A text with this score by the English model is English, and the language need not be found. That model is
/// so unsure of other languages that it gives their texts a half or so, right or wrong.
const BELIEVED_SCORE: f64 = 0.8;
/// Speech is taken for English, if with an accent, where the detector leaves it this much probability.
const MAYBE_ENGLISH: f64 = 0.02;

/// A clip and what is said in it.
#[derive(Clone)]
pub struct AlignRequest {
    /// The clip, with its language if that is known.
    pub clip: TranscribeRequest,
    pub text: Arc<str>,
    /// The memory that the table of its frames may take.
    pub max_bytes: usize,
}

/// A recogniser as a forced aligner.
pub struct Aligner {
    main: Arc<dyn Recognizer>,
    /// If they are there, `main` is only for English.
    whispers: Option<Whispers>,
    workers: Workers,
}

struct Whispers {
    detector: Helper,
    for_other_languages: Helper,
}

impl Aligner {
    /// An aligner that gives every clip to `model`.
    pub fn new(model: Arc<dyn Recognizer>, workers: Workers) -> Self {
        Self { main: model, whispers: None, workers }
    }

    /// This aligner for English, and the Whisper called `other` for all other languages.
    pub fn for_english_with(self, other: &str, catalog: &Arc<dyn Catalog>) -> Self {
        let helper = |name| Helper::new(catalog, name, self.main.id().precision);
        let whispers = Whispers { detector: helper(DETECTOR), for_other_languages: helper(other) };
        Self { whispers: Some(whispers), ..self }
    }

    /// The sample rate that it takes.
    pub fn rate(&self) -> u32 {
        self.main.rate()
    }

    /// How many clips must be under way to keep its devices busy.
    pub fn clips_under_way(&self, batch_size: Option<usize>) -> Result<usize> {
        self.main.clips_under_way(&DecodeOptions::default(), batch_size)
    }

    /// Refuses a language that it has no model for.
    pub fn check(&self, options: &DecodeOptions) -> Result<()> {
        match options.given_language().filter(|_| self.whispers.is_some()) {
            Some(tag) if !languages::is_code(&languages::code(tag)) => {
                Err(Error::invalid(format!(
                    "unknown language '{tag}'; give auto, a code such as de, an English name, or a model that has it"
                )))
            }
            Some(_) => Ok(()),
            None => self.main.check(options),
        }
    }

    /// The models that it may run for a query with these `options`, the main one first.
    pub fn models(&self, options: &DecodeOptions) -> Result<Vec<ModelId>> {
        let whispers = self.whispers.iter().filter(|_| is_english(options) != Some(true));
        let helpers = whispers.flat_map(|all| [all.for_other_languages.id(), all.detector.id()]);
        std::iter::once(Ok(self.main.id().clone())).chain(helpers).collect()
    }

    /// Loads the model that a query with these `options` is sure to need, if there is one.
    pub fn load(&self, options: &DecodeOptions) -> Result<()> {
        match (&self.whispers, is_english(options)) {
            (None, _) | (_, Some(true)) => Arc::clone(&self.main)
                .ctc()
                .map_or_else(|| self.main.load(), |ctc| ctc.load_for_alignment()),
            (Some(whispers), Some(false)) => whispers.for_other_languages.load().map(drop),
            (Some(_), None) => Ok(()),
        }
    }

    /// The words of the request's text, with times from the start of its clip.
    pub async fn align(&self, request: AlignRequest) -> Result<Alignment> {
        let by_main = || self.by(Arc::clone(&self.main), request.clone());
        let Some(Whispers { detector, for_other_languages }) = &self.whispers else {
            return by_main().await;
        };
        let by_whisper = async || {
            let whisper = for_other_languages.loaded().await?;
            whisper
                .check(&request.clip.options)
                .map_err(|error| error.with_kind(ErrorKind::Data))?;
            self.by(whisper, request.clone()).await
        };
        let letters = || request.text.chars().filter(|letter| letter.is_alphabetic());
        let may_be_english = 2 * letters().filter(char::is_ascii).count() >= letters().count();
        let tried = match is_english(&request.clip.options) {
            Some(true) => return by_main().await,
            None if may_be_english => by_main().await?,
            Some(false) | None => return by_whisper().await,
        };
        if tried.score >= BELIEVED_SCORE {
            return Ok(tried);
        }
        let (detector, count) = (detector.loaded().await?, request.clip.samples.count());
        let span = count.min(SPAN_SECONDS * self.rate() as usize);
        let middle = (count - span) / 2..(count + span) / 2;
        let found = detector.identify(&request.clip, middle).await?.unwrap_or_default();
        if detector
            .languages()
            .zip(found)
            .all(|(code, chance)| code != ENGLISH || chance >= MAYBE_ENGLISH)
        {
            return Ok(tried);
        }
        by_whisper().await
    }

    async fn by(&self, model: Arc<dyn Recognizer>, request: AlignRequest) -> Result<Alignment> {
        let rate = model.rate();
        match Arc::clone(&model).ctc() {
            Some(ctc) => self.by_frames(ctc, rate, request).await,
            None => self.by_transcript(model, request).await,
        }
    }

    async fn by_frames(
        &self,
        model: Arc<dyn CtcModel>,
        rate: u32,
        request: AlignRequest,
    ) -> Result<Alignment> {
        let AlignRequest { clip, text, max_bytes } = request;
        let (alphabet, count) =
            (model.alphabet(clip.options.given_language())?, clip.samples.count());
        check_room(count / model.hop(), alphabet.size(), max_bytes)?;
        let seconds = count as f64 / f64::from(rate);
        let is_english = is_english(&clip.options)
            .unwrap_or_else(|| (0..alphabet.size()).all(|token| alphabet.piece(token).is_ascii()));
        let frames = model.frames(TranscribeRequest { vad: None, ..clip }).await?;
        let align = move || Ok(align::force(&text, &frames, &*alphabet, seconds, is_english));
        self.workers.run(align).await
    }

    /// Aligns the text with what the `model` itself hears, letter by letter, and takes that model's times.
    async fn by_transcript(
        &self,
        model: Arc<dyn Recognizer>,
        request: AlignRequest,
    ) -> Result<Alignment> {
        /// More frames than [`Frames::of_words`] makes of a second of speech.
        const FRAMES_PER_SECOND: f64 = 60.0;
        let AlignRequest { mut clip, text, max_bytes } = request;
        let seconds = clip.samples.count() as f64 / f64::from(model.rate());
        check_room(
            (seconds * FRAMES_PER_SECOND) as usize,
            text.chars().unique().count(),
            max_bytes,
        )?;
        clip.options.timestamps = Timestamps::Words;
        let transcript = model.transcribe(clip).await?;
        let align = move || {
            let heard = transcript.words.iter().map(|(word, _)| HeardWord {
                text: &word.text,
                seconds: Segment { start: word.seconds.start, end: word.seconds.end },
            });
            let (frames, alphabet) = Frames::of_words(&heard.collect_vec(), &text);
            Ok(align::force(&text, &frames, &alphabet, seconds, transcript.language == ENGLISH))
        };
        self.workers.run(align).await
    }
}

/// Whether the language of `options` is English, if they give one.
fn is_english(options: &DecodeOptions) -> Option<bool> {
    options.given_language().map(|tag| languages::code(tag) == ENGLISH)
}

fn check_room(frames: usize, tokens: usize, max_bytes: usize) -> Result<()> {
    match align::table_bytes(frames, tokens) {
        bytes if bytes > max_bytes => Err(too_large("aligning the clip", bytes, max_bytes)),
        _ => Ok(()),
    }
}
