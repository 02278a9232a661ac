//! The one interface of all speech recognisers, and what those with a CTC head add to it.

use std::ops::Range;
use std::sync::Arc;

use futures::future::BoxFuture;

use super::options::DecodeOptions;
use super::transcript::Transcript;
use crate::align::{Alphabet, Frames};
use crate::audio::Samples;
use crate::error::Result;
use crate::models::silero::Silero;
use crate::nn::{Loadable, ModelId, Probe, TrialOutput};
use crate::segments::split_at_quietest;

/// A model that turns speech into text.
pub trait Recognizer: Loadable {
    /// What kind of model this is, to complete "it is …" in a message.
    fn kind(&self) -> &'static str;

    /// The sample rate that it takes.
    fn rate(&self) -> u32;

    /// The names of the [`DecodeOptions`] that it follows. The others must stay at their defaults.
    fn options(&self) -> &'static [&'static str];

    /// Refuses values that this checkpoint does not have, such as a language.
    fn check(&self, _options: &DecodeOptions) -> Result<()> {
        Ok(())
    }

    /// Whether it can transcribe the language with this code. Only one that follows the option
    /// `other_model` is asked.
    fn knows(&self, _language: &str) -> bool {
        true
    }

    /// The other models that it may call on.
    fn helpers(&self) -> Vec<ModelId> {
        Vec::new()
    }

    /// The model as a source of frames, if it has a CTC head.
    fn ctc(self: Arc<Self>) -> Option<Arc<dyn CtcModel>> {
        None
    }

    /// How many clips must be under way to keep its devices busy.
    fn clips_under_way(&self, options: &DecodeOptions, batch_size: Option<usize>) -> Result<usize>;

    /// Transcribes a clip of any length, in batches with whatever else is waiting.
    fn transcribe(
        self: Arc<Self>,
        request: TranscribeRequest,
    ) -> BoxFuture<'static, Result<Transcript>>;
}

/// A model that gives the probability of each token of an alphabet in each frame.
pub trait CtcModel: Loadable {
    /// Its tokens for speech in `language`, if that is known.
    fn alphabet(&self, language: Option<&str>) -> Result<Arc<dyn Alphabet>>;

    /// Loads the graph that gives its frames.
    fn load_for_alignment(&self) -> Result<()> {
        self.load()
    }

    /// The samples from one frame to the next.
    fn hop(&self) -> usize;

    /// The frames of a clip of any length, with times from its start.
    fn frames(self: Arc<Self>, request: TranscribeRequest) -> BoxFuture<'static, Result<Frames>>;
}

/// One clip, and how it is to be transcribed.
#[derive(Clone)]
pub struct TranscribeRequest {
    /// At [`Recognizer::rate`].
    pub samples: Arc<dyn Samples>,
    /// The time of the first sample in seconds, from which the transcript's times count.
    pub start: f64,
    pub options: DecodeOptions,
    /// `None` leaves it to the memory that there is.
    pub batch_size: Option<usize>,
    /// If it is there, a window in which it finds no speech has no text. Recognisers have words for
    /// any sound, and the larger ones are sure of them.
    pub vad: Option<Arc<Silero>>,
}

impl TranscribeRequest {
    /// Cuts `span` where it is quietest, into pieces of at most `longest` samples.
    pub fn cut(&self, span: Range<usize>, longest: usize) -> Result<Vec<Range<usize>>> {
        /// The samples over which loudness is measured: a tenth of a second at 16 kHz.
        const FRAME: usize = 1600;
        if span.len() <= longest {
            return Ok(vec![span]);
        }
        let level = self.samples.energies(span.clone(), FRAME)?;
        let pieces = split_at_quietest(0..span.len(), longest, &level, FRAME).into_iter();
        Ok(pieces.map(|piece| span.start + piece.start..span.start + piece.end).collect())
    }
}

impl Probe for dyn Recognizer {
    fn probe(self: Arc<Self>, samples: Vec<f32>) -> Result<TrialOutput> {
        let options =
            DecodeOptions { language: "en".into(), fallback: false, ..Default::default() };
        let samples = Arc::new(samples);
        let request =
            TranscribeRequest { samples, start: 0.0, options, batch_size: Some(1), vad: None };
        let Transcript { text, avg_logprob, .. } =
            futures::executor::block_on(self.transcribe(request))?;
        Ok(TrialOutput::Speech { text, logprob: avg_logprob.unwrap_or_default() })
    }
}
