//! What `SET earrow.…` changes, and what a job adds to its queries.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::ArrayRef;
use datafusion::config::{ConfigEntry, ConfigExtension, ConfigOptions, ExtensionOptions};

use crate::error::{Error, Result};
use crate::nn::{ModelId, Precision};
use crate::sources::reference::AudioRef;

/// What a function found out about some audio.
pub enum Event<'a> {
    Failed(&'a Error),
    NoSpeech,
    /// A recogniser has transcribed this much of it.
    Transcribed {
        model: &'a str,
        seconds: f64,
    },
    /// A model has given a `result` for it. `call` is a hash of the function and its arguments.
    Computed {
        call: u128,
        result: &'a ArrayRef,
        /// The length of its whole source.
        source_seconds: f64,
    },
}

/// The side channel from a query to the job that runs it. Rows cannot carry this: `unnest` and
/// filters drop them.
pub trait Observer: Debug + Send + Sync {
    /// Gives whether `audio` is part of one of the observer's recordings.
    fn observe(&self, audio: &AudioRef, event: Event<'_>) -> bool;

    /// What the model of a `call` gave for `audio` in an earlier run, if that was saved.
    fn recall(&self, audio: &AudioRef, call: u128) -> Option<ArrayRef>;

    /// Fails the recording with this shard and key. Gives whether it is one of the observer's.
    fn fail(&self, shard: &str, key: &str, error: &Error) -> bool;
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub model: String,
    pub language: String,
    /// `None` leaves it to the device.
    pub precision: Option<Precision>,
    /// `None` leaves it to the memory that there is.
    pub batch_size: Option<usize>,
    /// Whether unreadable audio stops a query, or gives NULL and a warning.
    pub fail_on_error: bool,
    /// The models of a job's first run.
    pub pinned: Vec<ModelId>,
    pub observer: Option<Arc<dyn Observer>>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            model: "base".into(),
            language: "auto".into(),
            precision: None,
            batch_size: None,
            fail_on_error: false,
            pinned: Vec::new(),
            observer: None,
        }
    }
}

impl Settings {
    pub fn of(config: &ConfigOptions) -> Self {
        config.extensions.get::<Self>().cloned().unwrap_or_default()
    }

    /// Lets the query go on after unreadable input, with a warning, or stops it.
    pub fn tolerate(&self, error: Error) -> Result<()> {
        if self.fail_on_error || !error.is_unreadable() {
            return Err(error);
        }
        tracing::warn!("{error}");
        Ok(())
    }

    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let chosen = Some(value).filter(|&value| value != "auto");
        let refuse =
            |expected: &str| Error::invalid(format!("earrow.{key} is {expected}, not '{value}'"));
        match key {
            "model" => self.model = value.into(),
            "language" => self.language = value.into(),
            "precision" => self.precision = chosen.map(str::parse).transpose()?,
            "batch_size" => {
                let parse = |text: &str| text.parse().ok().filter(|size| (1..=1024).contains(size));
                self.batch_size = chosen
                    .map(|text| parse(text).ok_or_else(|| refuse("auto or from 1 to 1024")))
                    .transpose()?;
            }
            "on_error" if matches!(value, "warn" | "fail") => self.fail_on_error = value == "fail",
            "on_error" => return Err(refuse("'warn' or 'fail'")),
            _ => {
                let known: Vec<String> =
                    self.entries().into_iter().map(|entry| entry.key).collect();
                return Err(Error::invalid(format!(
                    "unknown setting earrow.{key}; there are {}",
                    known.join(", ")
                )));
            }
        }
        Ok(())
    }
}

impl ConfigExtension for Settings {
    const PREFIX: &'static str = "earrow";
}

impl ExtensionOptions for Settings {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }

    fn cloned(&self) -> Box<dyn ExtensionOptions> {
        Box::new(self.clone())
    }

    fn set(&mut self, key: &str, value: &str) -> datafusion::error::Result<()> {
        Ok(Settings::set(self, key, value)?)
    }

    fn entries(&self) -> Vec<ConfigEntry> {
        let or_auto = |value: Option<String>| value.unwrap_or_else(|| "auto".into());
        [
            ("model", self.model.clone(), "The model of transcribe()"),
            (
                "language",
                self.language.clone(),
                "The language of transcribe(), or auto to detect it",
            ),
            (
                "precision",
                or_auto(self.precision.map(|precision| precision.to_string())),
                "auto, int8, f16 or f32",
            ),
            (
                "batch_size",
                or_auto(self.batch_size.map(|size| size.to_string())),
                "Clips that each thread or GPU decodes together",
            ),
            (
                "on_error",
                if self.fail_on_error { "fail" } else { "warn" }.into(),
                "What unreadable audio does: warn or fail",
            ),
        ]
        .map(|(key, value, description)| ConfigEntry {
            key: format!("earrow.{key}"),
            value: Some(value),
            description,
        })
        .into()
    }
}
