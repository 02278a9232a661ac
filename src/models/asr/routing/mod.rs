//! Giving each language to a model that knows it.
//!
//! Parakeet does not say which language it heard, and writes nonsense for one that it lacks. So the
//! smallest Whisper listens to a clip span by span, and each run of spans in one language goes to
//! Parakeet or to another Whisper.

mod helper;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

pub use self::helper::{Catalog, Helper};
use super::languages::{self, UNDETERMINED};
use super::runs::{Run, runs};
use super::{DecodeOptions, Recognizer, TranscribeRequest, Transcript};
use crate::audio::Excerpt;
use crate::error::{About, Error, ErrorKind, Result};
use crate::nn::{Loadable, ModelId};

/// The Whisper that finds the language. whisper-base takes twice as long, and is misled by accents as often.
pub const DETECTOR: &str = "tiny";
/// The longest span whose language is found in one piece.
pub const SPAN_SECONDS: usize = 10;
/// The length of Whisper's window.
const WINDOW_SECONDS: usize = 30;
/// The detector often takes accented speech for the speaker's own language. If it leaves this much
/// probability to one that the main model knows, that model gets a try.
const DOUBT: f64 = 0.002;
/// Such a try is believed with this `avg_logprob`. What Parakeet makes of a language that it lacks is lower.
const BELIEVED_LOGPROB: f64 = -0.3;
/// The fewest words of a try that is believed. A word or two may sound the same in many languages.
const BELIEVED_WORDS: usize = 3;

/// A recogniser that does not know the language, with the Whispers that make up for that.
pub struct Router {
    main: Arc<dyn Recognizer>,
    detector: Helper,
    /// Without it, `main` gets every language.
    other: Option<Helper>,
    /// The query's own options. A row may have another `language`.
    options: DecodeOptions,
    /// The helpers that the query's own `language` calls for.
    helpers: Vec<ModelId>,
}

impl Router {
    /// `other` names the Whisper for the languages that `main` lacks.
    pub fn new(
        main: Arc<dyn Recognizer>,
        other: Option<&str>,
        options: &DecodeOptions,
        catalog: &Arc<dyn Catalog>,
    ) -> Result<Self> {
        let helper = |name| Helper::new(catalog, name, main.id().precision);
        let (detector, other) = (helper(DETECTOR), other.map(helper));
        let mut router =
            Self { main, detector, other, options: options.clone(), helpers: Vec::new() };
        let detects = router.detects();
        if detects {
            router.helpers.push(router.detector.id()?);
        }
        if let Some(other) = router.other.as_ref().filter(|_| detects).or(router.other_for(options))
        {
            let id = other.id().about("other_model")?;
            router.helpers.push(id);
        }
        Ok(router)
    }

    fn detects(&self) -> bool {
        self.options.given_language().is_none()
    }

    /// The other model, if `options` give a language that the main one lacks.
    fn other_for(&self, options: &DecodeOptions) -> Option<&Helper> {
        let language = languages::code(options.given_language()?);
        self.other.as_ref().filter(|_| !self.main.knows(&language))
    }

    async fn route(self: Arc<Self>, request: TranscribeRequest) -> Result<Transcript> {
        if request.options.given_language().is_some() {
            return match self.other_for(&request.options) {
                Some(other) => {
                    let other = other.loaded().await?;
                    // The query's own language was checked as it started, so it is the row that is wrong.
                    other
                        .check(&request.options)
                        .map_err(|error| error.with_kind(ErrorKind::Data))?;
                    other.transcribe(request).await
                }
                None => Arc::clone(&self.main).transcribe(request).await,
            };
        }
        let (detector, whole) = (self.detector.loaded().await?, 0..request.samples.count());
        let under_way = self.clips_under_way(&request.options, request.batch_size)?;
        let spans = request.cut(whole.clone(), SPAN_SECONDS * self.rate() as usize)?;
        let identified = stream::iter(spans).map(|span| async {
            let found = detector.identify(&request, span.clone()).await?;
            Ok::<_, Error>(found.map(|probabilities| Run { span, probabilities }))
        });
        let spoken: Vec<_> = identified.buffered(under_way).try_collect().await?;
        let runs = runs(&spoken.into_iter().flatten().collect::<Vec<_>>(), whole);
        let parts = stream::iter(runs).map(|Run { span, probabilities }| {
            self.transcribe_run(
                self.excerpt(&request, span),
                detector.languages().zip(probabilities).collect(),
            )
        });
        let parts: Vec<_> = parts.buffered(under_way).try_collect().await?;
        // A row has one language, and the place of a change is known only to within a span.
        let spoken = parts.iter().filter(|part| !part.text.is_empty());
        let is_mixed = spoken.clone().zip(spoken.skip(1)).any(|(a, b)| a.language != b.language);
        let joined = Transcript::join(parts);
        if joined.text.is_empty() {
            let (model, language) = (self.id().label().into(), UNDETERMINED.into());
            return Ok(Transcript { model, language, language_prob: None, ..joined });
        }
        Ok(Transcript { suspect: joined.suspect || is_mixed, ..joined })
    }

    fn excerpt(&self, request: &TranscribeRequest, span: Range<usize>) -> TranscribeRequest {
        TranscribeRequest {
            start: request.start + span.start as f64 / f64::from(self.rate()),
            samples: Arc::new(Excerpt(Arc::clone(&request.samples), span)),
            ..request.clone()
        }
    }

    /// Transcribes speech in one language, given the detector's probability for each of the `languages`.
    async fn transcribe_run(
        &self,
        request: TranscribeRequest,
        mut languages: Vec<(&str, f64)>,
    ) -> Result<Transcript> {
        languages.sort_by(|a, b| b.1.total_cmp(&a.1));
        let by_main = || Arc::clone(&self.main).transcribe(request.clone());
        let labelled = |transcript, language: &str, language_prob| Transcript {
            language: language.into(),
            language_prob,
            ..transcript
        };
        let (likeliest, probability) = languages[0];
        let Some(other) = self.other.as_ref().filter(|_| !self.main.knows(likeliest)) else {
            return Ok(labelled(by_main().await?, likeliest, Some(probability)));
        };
        let tried = match languages.iter().find(|(code, _)| self.main.knows(code)) {
            Some(&(known, probability @ DOUBT..)) => match by_main().await? {
                tried if is_believed(&tried) => {
                    return Ok(labelled(tried, known, Some(probability)));
                }
                tried => Some(tried),
            },
            _ => None,
        };
        // The other model is larger than the detector, so it has the last word on the language. That
        // is the language of one window, which does not speak for a longer run.
        let others = other.loaded().await?.transcribe(request.clone()).await?;
        let is_one_window = request.samples.count() <= WINDOW_SECONDS * self.rate() as usize;
        if !(is_one_window && self.main.knows(&others.language)) {
            return Ok(others);
        }
        let own = match tried {
            Some(tried) => tried,
            None => by_main().await?,
        };
        // Where Parakeet hears nothing, as in music, Whisper's words are made up.
        Ok(match own.suspect && !own.text.is_empty() {
            true => Transcript { suspect: true, ..others },
            false => labelled(own, &others.language, others.language_prob),
        })
    }
}

/// Whether the main model's `transcript` shows that the speech is in a language that it knows.
fn is_believed(transcript: &Transcript) -> bool {
    let is_sure = transcript.avg_logprob.is_some_and(|logprob| logprob >= BELIEVED_LOGPROB);
    is_sure && !transcript.suspect && transcript.words.len() >= BELIEVED_WORDS
}

impl Recognizer for Router {
    fn kind(&self) -> &'static str {
        self.main.kind()
    }

    fn rate(&self) -> u32 {
        self.main.rate()
    }

    fn options(&self) -> &'static [&'static str] {
        self.main.options()
    }

    fn check(&self, options: &DecodeOptions) -> Result<()> {
        let Some(tag) = options.given_language() else { return Ok(()) };
        let code = languages::code(tag);
        match self.main.knows(&code) || languages::is_code(&code) {
            true => Ok(()),
            false => Err(Error::invalid(format!(
                "unknown language '{tag}'; give auto, a code such as de, or an English name"
            ))),
        }
    }

    fn helpers(&self) -> Vec<ModelId> {
        self.helpers.clone()
    }

    fn clips_under_way(&self, options: &DecodeOptions, batch_size: Option<usize>) -> Result<usize> {
        self.main.clips_under_way(options, batch_size)
    }

    fn transcribe(
        self: Arc<Self>,
        request: TranscribeRequest,
    ) -> BoxFuture<'static, Result<Transcript>> {
        self.route(request).boxed()
    }
}

impl Loadable for Router {
    fn id(&self) -> &ModelId {
        self.main.id()
    }

    fn build(&self) -> Result<PathBuf> {
        if self.detects() {
            self.detector.open()?.build()?;
        }
        self.main.build()
    }

    fn load(&self) -> Result<()> {
        if let Some(other) = self.other_for(&self.options) {
            return other.load()?.check(&self.options);
        }
        self.main.load()?;
        if self.detects() { self.detector.load().map(drop) } else { Ok(()) }
    }
}
