//! The options of `earrow transcribe`, and the job that they stand for.

use std::num::NonZeroUsize;

use clap::ValueEnum;

use super::job::Job;
use super::values::{flag, invalid_value, refuse_with};
use crate::error::{Error, Result};
use crate::jobs::Recipe;
use crate::models::asr::{DecodeOptions, Values};
use crate::storage::Location;

/// How to cut recordings into chunks and transcribe those: what `earrow transcribe` does.
///
/// ```no_run
/// # async fn example() -> earrow::Result<()> {
/// let mut transcribe = earrow::Transcribe::default();
/// transcribe.model = Some("small".into());
/// transcribe.decode_option("timestamps", "words").decode_option("beam_size", 5);
/// transcribe.job(["corpus/*.tar"], "out")?.run(None, &earrow::Monitor::default()).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Transcribe {
    /// A Whisper size, `parakeet`, or the repository or folder of a model. The default is `base`.
    pub model: Option<String>,
    /// Where the speech segments come from.
    pub vad: Vad,
    /// The folder of the shards that [`Vad::Shards`] reads, if they do not lie with the audio.
    pub derived_dir: Option<String>,
    /// The longest that a chunk may be. The default is 28.
    pub max_seconds: Option<f64>,
    /// Shorter chunks are dropped.
    pub min_seconds: Option<f64>,
    /// A longer pause, in seconds, starts a new chunk.
    pub max_gap: Option<f64>,
    /// The column that has each recording's language. Where it is empty, the language is detected.
    pub language_column: Option<String>,
    /// Whether speakers are told apart, so that each chunk has one.
    pub diarize: bool,
    /// The fewest speakers in a recording.
    pub min_speakers: Option<NonZeroUsize>,
    /// The most speakers in a recording.
    pub max_speakers: Option<NonZeroUsize>,
    /// What embeds the voices: `wespeaker` or an `.onnx` file. The default is `ge2e`.
    pub speaker_model: Option<String>,
    pub(crate) decode_options: Vec<(String, String)>,
}

/// Where the speech segments of a recording come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
#[non_exhaustive]
pub enum Vad {
    /// Find them with Silero VAD
    #[default]
    Silero,
    /// Take them from WhisperSpeech's vad shards
    Shards,
    /// Take each recording whole
    None,
}

impl Transcribe {
    /// Sets a decoding option of the SQL function `transcribe()`, such as `language`, `beam_size` or
    /// `fallback`.
    pub fn decode_option(&mut self, name: &str, value: impl ToString) -> &mut Self {
        self.decode_options.push((name.into(), value.to_string()));
        self
    }

    fn lengths(&self) -> impl Iterator<Item = (&'static str, f64)> {
        let Self { max_seconds, min_seconds, max_gap, .. } = *self;
        let all =
            [("max_seconds", max_seconds), ("min_seconds", min_seconds), ("max_gap", max_gap)];
        all.into_iter().filter_map(|(name, seconds)| Some((name, seconds?)))
    }

    /// The options that need [`Self::diarize`], as far as they are set.
    fn speaker_options(&self) -> impl Iterator<Item = (&'static str, String)> {
        let all = [
            ("min_speakers", self.min_speakers.map(|count| count.to_string())),
            ("max_speakers", self.max_speakers.map(|count| count.to_string())),
            ("speaker_model", self.speaker_model.clone()),
        ];
        all.into_iter().filter_map(|(name, value)| Some((name, value?)))
    }

    /// Refuses bad values and options that conflict. The command calls these wrong usage.
    pub(crate) fn check(&self) -> Result<()> {
        if let Some((name, bad)) = self.lengths().find(|(_, s)| !(0.0..f64::INFINITY).contains(s)) {
            return Err(invalid_value(name, bad, "expected a number of seconds"));
        }
        if let Some((name, _)) = self.speaker_options().next().filter(|_| !self.diarize) {
            return Err(Error::invalid(format!("{} needs --diarize", flag(name))));
        } else if self.diarize && self.vad != Vad::Silero {
            return Err(Error::invalid(
                "--diarize cuts chunks of its own, so it takes no --vad; for the speakers of ready-cut clips, use `earrow run speakers`",
            ));
        } else if let Some(most) = self.max_speakers.filter(|&most| Some(most) < self.min_speakers)
        {
            return Err(invalid_value("max_speakers", most, "expected at least --min-speakers"));
        }
        for (name, text) in &self.decode_options {
            let option = DecodeOptions::DECLARED.iter().find(|option| option.name == name);
            let option = option
                .ok_or_else(|| Error::invalid(format!("unknown decoding option '{name}'")))?;
            let is_valid = match &option.values {
                Values::Choice(words) => words.contains(&text.as_str()),
                // A number that is too large is for `transcribe()` to refuse, as an error of the job.
                Values::Integer(range) => text.parse().is_ok_and(|n: u64| n >= *range.start()),
                Values::Switch => text.parse::<bool>().is_ok(),
                Values::Text => true,
            };
            if !is_valid {
                return Err(invalid_value(
                    name,
                    text,
                    format!("expected {}", option.values.expected()),
                ));
            }
            if name == "language" {
                refuse_with(name, &[("language_column", self.language_column.is_some())])?;
            }
        }
        Ok(())
    }

    /// The job that transcribes `inputs` into the folder `output`. Its recipe is the one for [`Self::vad`] and [`Self::diarize`].
    pub fn job(
        &self,
        inputs: impl IntoIterator<Item = impl Into<String>>,
        output: impl Into<String>,
    ) -> Result<Job> {
        self.check()?;
        let (recipe, vad) = match self.vad {
            Vad::Silero if self.diarize => ("transcribe_speakers", "silero"),
            Vad::Silero => ("transcribe", "silero"),
            Vad::Shards => ("transcribe_shards", "shards"),
            Vad::None => ("transcribe_clips", "none"),
        };
        // The job stores this, and may be resumed from another working directory.
        let absolute = |folder: &str| Location::parse(folder)?.canonical().map(|found| found.uri());
        let texts = [
            ("model", self.model.clone()),
            ("language_column", self.language_column.clone()),
            ("derived_dir", self.derived_dir.as_deref().map(absolute).transpose()?),
        ];
        let mut parameters = self.decode_options.clone();
        parameters.extend(texts.into_iter().filter_map(|(name, text)| Some((name.into(), text?))));
        parameters.extend(self.lengths().map(|(name, seconds)| (name.into(), seconds.to_string())));
        parameters.extend(self.speaker_options().map(|(name, value)| (name.into(), value)));

        let known = Recipe::load(recipe)?.parameters;
        match parameters.iter().find(|(name, _)| known.iter().all(|known| known.name != *name)) {
            Some((name, _)) => {
                Err(Error::invalid(format!("{} does not apply with --vad {vad}", flag(name))))
            }
            None => Ok(Job { parameters, ..Job::new(recipe, inputs, output) }),
        }
    }
}
