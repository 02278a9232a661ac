//! From Python's keyword arguments to the API's options. A keyword is a flag's name, with `_` for `-`.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use clap::ValueEnum;
use itertools::Itertools;

use crate::api::values::{self, flag, invalid_value};
use crate::api::{Export, ExportFormat, Job, Machine, Relabel, Report, Transcribe};
use crate::error::{Error, Result};
use crate::models::asr::{DecodeOptions, Values};

/// The value of a keyword argument.
pub enum Keyword {
    /// `True` or `False`.
    Switch(bool),
    /// A number, text or path as one item; or a list's items; or a dictionary's, each as `KEY=VALUE`.
    Items(Vec<String>),
}

/// The keyword arguments of one call, other than those that are `None`.
pub struct Keywords {
    unread: BTreeMap<String, Keyword>,
    /// The names that have been looked for, which an error about another name lists.
    known: Vec<String>,
}

impl Keywords {
    /// Takes the keywords by their names.
    pub fn new(given: impl IntoIterator<Item = (String, Keyword)>) -> Self {
        let unread =
            given.into_iter().map(|(name, value)| (name.replace('-', "_"), value)).collect();
        Self { unread, known: Vec::new() }
    }

    /// The job that `transcribe(inputs, output, **keywords)` stands for.
    pub fn transcribe(mut self, inputs: Vec<String>, output: String) -> Result<Job> {
        let transcribe = Transcribe {
            model: self.text("model")?,
            vad: self.read("vad", choice)?.unwrap_or_default(),
            derived_dir: self.text("derived_dir")?,
            max_seconds: self.number("max_seconds")?,
            min_seconds: self.number("min_seconds")?,
            max_gap: self.number("max_gap")?,
            language_column: self.text("language_column")?,
            diarize: self.switch("diarize")?,
            min_speakers: self.number("min_speakers")?,
            max_speakers: self.number("max_speakers")?,
            speaker_model: self.text("speaker_model")?,
            decode_options: self.decode_options()?,
        };
        self.job(transcribe.job(inputs, output)?)
    }

    /// The relabelling that `relabel(folder, condition, model, **keywords)` stands for.
    pub fn relabel(mut self, usual: Relabel) -> Result<Relabel> {
        let relabel =
            Relabel { decode_options: self.decode_options()?, machine: self.machine()?, ..usual };
        self.finish(relabel)
    }

    /// The report that `report(source, output, **keywords)` stands for.
    pub fn report(mut self, usual: Report) -> Result<Report> {
        let report = Report {
            clips: self.number("clips")?.unwrap_or(usual.clips),
            model: self.text("model")?,
            language: self.text("language")?,
            limit: self.number("limit")?,
            machine: self.machine()?,
            ..usual
        };
        self.finish(report)
    }

    fn decode_options(&mut self) -> Result<Vec<(String, String)>> {
        let mut options = Vec::new();
        for option in DecodeOptions::DECLARED {
            let value = match option.values {
                Values::Switch if self.switch(&format!("no_{}", option.name))? => {
                    Some("false".into())
                }
                Values::Switch => self.boolean(option.name)?.map(|is_on| is_on.to_string()),
                _ => self.text(option.name)?,
            };
            options.extend(value.map(|value| (option.name.into(), value)));
        }
        Ok(options)
    }

    /// `job`, with the keywords of `run(…, **keywords)`.
    pub fn run(mut self, mut job: Job) -> Result<Job> {
        job.parameters.extend(self.pairs("param")?);
        self.job(job)
    }

    fn job(mut self, job: Job) -> Result<Job> {
        let job = Job {
            partition_by: self.list("partition_by")?.map(values::partition_columns),
            layout: self.text("layout")?,
            limit: self.number("limit")?,
            commit_every: self.read("commit_every", values::duration)?.unwrap_or(job.commit_every),
            rank: self.number("rank")?,
            world_size: self.number("world_size")?,
            #[cfg(feature = "cluster")]
            cluster: self.text("cluster")?,
            retry_failed: self.switch("retry_failed")?,
            overwrite: self.switch("overwrite")?,
            machine: self.machine()?,
            ..job
        };
        self.finish(job)
    }

    /// The export that `export(source, output, format, **keywords)` stands for.
    pub fn export(mut self, source: String, output: String, format: &str) -> Result<Export> {
        let format: ExportFormat =
            choice(format).map_err(|why| invalid_value("format", format, why))?;
        let usual = Export::new(source, output, format);
        let splits = |text: &str| text.split(',').map(values::split).collect::<Result<Vec<_>, _>>();
        let export = Export {
            condition: self.text("where")?,
            all: self.switch("all")?,
            columns: self.list("columns")?,
            stratify: self.text("stratify")?,
            skip_missing: self.switch("skip_missing")?,
            pad: self.number("pad")?,
            split_by: self.text("split_by")?,
            shuffle: self.switch("shuffle")?,
            seed: self.number("seed")?.unwrap_or(usual.seed),
            max_shard_size: self
                .read("max_shard_size", values::size)?
                .unwrap_or(usual.max_shard_size),
            gzip: self.switch("gzip")?,
            derived: self.text("derived")?,
            map_root: self.pairs("map_root")?,
            overwrite: self.switch("overwrite")?,
            public: self.switch("public")?,
            sample_rate: self.number("sample_rate")?,
            audio_format: self.read("audio_format", choice)?,
            bits: self.number("bits")?,
            keep_channels: self.switch("keep_channels")?,
            loudness: self.number("loudness")?,
            machine: self.machine()?,
            ..usual
        };
        let export =
            self.read("split", splits)?.into_iter().flatten().fold(export, Export::with_split);
        self.finish(export)
    }

    fn machine(&mut self) -> Result<Machine> {
        Ok(Machine {
            device: self.text("device")?.map(|text| text.parse()).transpose()?,
            precision: self.text("precision")?.map_or(Ok(None), |text| values::precision(&text))?,
            batch_size: self.number("batch_size")?,
            threads: self.number("threads")?,
            memory: self.read("memory", values::size)?,
        })
    }

    /// Gives `options`, unless a keyword is left that nothing has read. `False` asks for nothing.
    fn finish<T>(self, options: T) -> Result<T> {
        match self.unread.iter().find(|(_, value)| !matches!(value, Keyword::Switch(false))) {
            None => Ok(options),
            Some((name, _)) => Err(Error::invalid(format!(
                "unexpected argument '{}' found; the keywords are {}",
                flag(name),
                self.known.join(", ")
            ))),
        }
    }

    fn take(&mut self, name: &str) -> Option<Keyword> {
        self.known.push(name.into());
        self.unread.remove(name)
    }

    fn boolean(&mut self, name: &str) -> Result<Option<bool>> {
        match self.take(name) {
            None => Ok(None),
            Some(Keyword::Switch(is_on)) => Ok(Some(is_on)),
            Some(Keyword::Items(items)) => {
                Err(invalid_value(name, items.join(","), "expected True or False"))
            }
        }
    }

    fn switch(&mut self, name: &str) -> Result<bool> {
        Ok(self.boolean(name)?.unwrap_or(false))
    }

    fn items(&mut self, name: &str) -> Result<Option<Vec<String>>> {
        match self.take(name) {
            None | Some(Keyword::Switch(false)) => Ok(None),
            Some(Keyword::Switch(true)) => Err(invalid_value(name, "True", "it is not a switch")),
            Some(Keyword::Items(items)) => Ok(Some(items)),
        }
    }

    fn text(&mut self, name: &str) -> Result<Option<String>> {
        Ok(self.items(name)?.map(|items| items.join(",")))
    }

    /// A list, or text with commas between its items.
    fn list(&mut self, name: &str) -> Result<Option<Vec<String>>> {
        Ok(self.text(name)?.map(|text| text.split(',').map(String::from).collect()))
    }

    /// A dictionary, whose keys and values may have commas in them.
    fn pairs(&mut self, name: &str) -> Result<Vec<(String, String)>> {
        let pair =
            |item: &String| values::assignment(item).map_err(|why| invalid_value(name, item, why));
        self.items(name)?.iter().flatten().map(pair).collect()
    }

    fn number<T: FromStr<Err: Display>>(&mut self, name: &str) -> Result<Option<T>> {
        self.read(name, str::parse)
    }

    fn read<T, E: Display>(
        &mut self,
        name: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Option<T>> {
        let parse = |text: String| parse(&text).map_err(|why| invalid_value(name, &text, why));
        self.text(name)?.map(parse).transpose()
    }
}

fn choice<T: ValueEnum>(text: &str) -> Result<T, String> {
    T::from_str(text, false).map_err(|_| {
        let words = T::value_variants().iter().filter_map(T::to_possible_value);
        format!("expected {}", words.map(|word| word.get_name().to_owned()).join(" or "))
    })
}
