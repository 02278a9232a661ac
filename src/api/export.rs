//! Exporting rows, with their audio, as a training set.

use clap::ValueEnum;
use indicatif::{HumanBytes, HumanCount};

use super::machine::Machine;
use super::monitor::Monitor;
use super::values::{invalid_value, needs, refuse_with};
use crate::audio::{OPUS_RATE, RATES};
use crate::error::{Error, Result};
use crate::export::{
    self, ExportSpec, Format, MovedRoots, RowSelection, Size, Split, SubtitleFormat,
};
use crate::session::Session;
use crate::sources::record::SPEAKER;
use crate::sources::resolve::{Codec, Encoding};

/// The rows of a job or a query, written with their audio as a training set: what `earrow export` does.
///
/// ```no_run
/// # async fn example() -> earrow::Result<()> {
/// let mut export = earrow::Export::new("out", "hub", earrow::ExportFormat::HuggingFace);
/// export.split = vec![("train".into(), 0.98), ("test".into(), 0.02)];
/// export.sample_rate = Some(24_000);
/// export.run(None, &earrow::Monitor::default()).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Export {
    /// A job's folder, a query, or a `.sql` file with one.
    pub source: String,
    /// The folder to write, or `hf://datasets/OWNER/NAME` to upload to the Hugging Face Hub.
    pub output: String,
    /// The kind of files to write.
    pub format: ExportFormat,
    /// Exports only the rows for which this SQL condition holds.
    pub condition: Option<String>,
    /// Keeps the rows whose transcript is suspect or empty, and those whose `keep` is false.
    pub all: bool,
    /// Exports only these columns, in this order.
    pub columns: Option<Vec<String>>,
    /// The splits' names and weights. Without any, a column `split` decides, or else all rows are `train`.
    pub split: Vec<(String, f64)>,
    /// The names and the hours of splits that have a fixed length. The rest of the rows are `train`.
    pub split_hours: Vec<(String, f64)>,
    /// Each split gets its share of the hours of each value of this expression.
    pub stratify: Option<String>,
    /// Rows with the same value of this expression stay in one split. The default is the speaker, or
    /// the recording.
    pub split_by: Option<String>,
    /// Writes the rows in a random order.
    pub shuffle: bool,
    /// The seed of the splits and of the shuffle.
    pub seed: u64,
    /// The most bytes that one Parquet file or tar holds. The default is 500 MiB.
    pub max_shard_size: usize,
    /// Compresses WebDataset shards.
    pub gzip: bool,
    /// Writes one WhisperSpeech shard of this kind for each of the job's audio shards: `vad`, or `MODEL-txt`.
    pub derived: Option<String>,
    /// Folders of audio that have moved since the job ran, each as its old and its new place.
    pub map_root: Vec<(String, String)>,
    /// Leaves out the rows whose audio is gone or has changed, where that is otherwise an error.
    pub skip_missing: bool,
    /// Replaces an earlier export, once all files of the new one are written.
    pub overwrite: bool,
    /// Makes a new repository on the Hub public, and allows an upload to one that is.
    pub public: bool,
    /// The clips' sample rate, in Hz. The default is the source's.
    pub sample_rate: Option<u32>,
    /// The clips' format. The default is FLAC, but a whole file that needs no change stays as it is. For LJ Speech
    /// and Kaldi it is WAV.
    pub audio_format: Option<AudioFormat>,
    /// The bits of a sample: 16, which is the default, or 24.
    pub bits: Option<u32>,
    /// Keeps the source's channels, and does not average them.
    pub keep_channels: bool,
    /// Brings each clip to this loudness in LUFS, or as near as it gets without clipping.
    pub loudness: Option<f64>,
    /// Adds this many seconds of silence at each end of each clip.
    pub pad: Option<f64>,
    /// The hardware and arithmetic to use. Its `batch_size` is also that of [`ExportFormat::Tensors`].
    pub machine: Machine,
}

/// The kind of files that an [`Export`] writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
#[non_exhaustive]
pub enum ExportFormat {
    /// Parquet with the audio in it, and a dataset card
    #[value(name = "hf")]
    HuggingFace,
    /// Tar shards
    #[value(name = "webdataset")]
    WebDataset,
    /// A manifest of JSON lines for each split
    Nemo,
    /// A manifest of cuts for each split
    Lhotse,
    /// metadata.csv and wavs/, for Piper, Coqui and their kin
    #[value(name = "ljspeech")]
    LjSpeech,
    /// A folder of clips with a metadata.jsonl for each split, and a dataset card
    #[value(name = "audiofolder")]
    AudioFolder,
    /// A Kaldi data folder for each split, for ESPnet and WeNet too
    Kaldi,
    /// Raw float32 batches of --batch-size rows, with their keys and texts
    Tensors,
    /// SubRip subtitles for each recording
    Srt,
    /// WebVTT subtitles for each recording
    Vtt,
    /// A Praat TextGrid for each recording
    #[value(name = "textgrid")]
    TextGrid,
    /// NIST's table of word times for each recording
    Ctm,
    /// NIST's table of speaker turns for each recording
    Rttm,
}

/// The format of an [`Export`]'s clips.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
#[non_exhaustive]
pub enum AudioFormat {
    /// Lossless compression
    Flac,
    /// Uncompressed samples
    Wav,
    /// Lossy, at 48 kbit/s for each channel
    Opus,
    /// Lossy, by ffmpeg
    Mp3,
}

/// What an export's folder holds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ExportSummary {
    /// Each split of the export. Derived shards have none.
    pub splits: Vec<Split>,
    /// The job's failed recordings, which derived shards treat as having no speech. Otherwise 0.
    pub failed: u64,
}

impl Export {
    /// An export with the default options.
    pub fn new(source: impl Into<String>, output: impl Into<String>, format: ExportFormat) -> Self {
        Self {
            source: source.into(),
            output: output.into(),
            format,
            condition: None,
            all: false,
            columns: None,
            split: Vec::new(),
            split_hours: Vec::new(),
            stratify: None,
            split_by: None,
            shuffle: false,
            seed: 0,
            max_shard_size: 500 << 20,
            gzip: false,
            derived: None,
            map_root: Vec::new(),
            skip_missing: false,
            overwrite: false,
            public: false,
            sample_rate: None,
            audio_format: None,
            bits: None,
            keep_channels: false,
            loudness: None,
            pad: None,
            machine: Machine::default(),
        }
    }

    /// Adds a split whose `size` has a unit to [`Self::split_hours`], and one whose has none to [`Self::split`].
    pub(crate) fn with_split(mut self, (name, size, is_hours): (String, f64, bool)) -> Self {
        if is_hours { &mut self.split_hours } else { &mut self.split }.push((name, size));
        self
    }

    /// The options that change the audio, each with whether it is set.
    fn audio_options(&self) -> [(&'static str, bool); 6] {
        [
            ("sample_rate", self.sample_rate.is_some()),
            ("audio_format", self.audio_format.is_some()),
            ("bits", self.bits.is_some()),
            ("keep_channels", self.keep_channels),
            ("loudness", self.loudness.is_some()),
            ("pad", self.pad.is_some()),
        ]
    }

    /// Refuses values that are out of range and options that conflict. The command calls these wrong usage.
    pub(crate) fn check(&self) -> Result<()> {
        for (name, weight) in self.split.iter().chain(&self.split_hours) {
            let refuse = |why| Err(invalid_value("split", format!("{name}={weight}"), why));
            if !export::is_split_name(name) {
                return refuse("a split's name is letters, digits and _, and not 'all'");
            }
            if !(weight.is_finite() && *weight > 0.0) {
                return refuse("a weight is a number over 0");
            }
        }
        for (name, is_set) in
            [("split_by", self.split_by.is_some()), ("stratify", self.stratify.is_some())]
        {
            if is_set && self.sizes().is_empty() {
                return Err(needs(name, "split"));
            }
        }
        if let [(name, weight)] = &self.split[..]
            && self.split_hours.is_empty()
            && *weight != 1.0
            && name != "train"
        {
            let why = "a lone share would take every row; add the others, such as train=0.9, or give a length, such as 5h";
            return Err(invalid_value("split", format!("{name}={weight}"), why));
        }
        if !self.split_hours.is_empty() && self.split.len() > 1 {
            return Err(Error::invalid(
                "beside splits in hours, --split takes at most one without a unit, which gets the rest",
            ));
        }
        if let Some(pad) = self.pad.filter(|pad| !Encoding::PAD.contains(pad)) {
            return Err(invalid_value("pad", pad, "expected 0 to 30 seconds"));
        }
        if let Some(rate) = self.sample_rate.filter(|rate| !RATES.contains(rate)) {
            let expected = format!("expected {} to {}", RATES.start(), RATES.end());
            return Err(invalid_value("sample_rate", rate, expected));
        }
        if let Some(bits) = self.bits.filter(|bits| !matches!(bits, 16 | 24)) {
            return Err(invalid_value("bits", bits, "expected 16 or 24"));
        }
        if let Some(lufs) = self.loudness.filter(|lufs| !Encoding::LOUDNESS.contains(lufs)) {
            return Err(invalid_value("loudness", lufs, "expected -70 to 0"));
        }
        if self.derived.is_some() {
            let row_options = [
                ("where", self.condition.is_some()),
                ("columns", self.columns.is_some()),
                ("split", !self.sizes().is_empty()),
                ("shuffle", self.shuffle),
            ];
            refuse_with("derived", &[&row_options[..], &self.audio_options()].concat())?;
        }
        let is_sharded =
            matches!(self.format, ExportFormat::HuggingFace | ExportFormat::WebDataset);
        match export::is_hub(&self.output) {
            true if !is_sharded || self.derived.is_some() => {
                return Err(Error::invalid(
                    "an upload to the Hub is --format hf or webdataset, without --derived",
                ));
            }
            false if self.public => {
                return Err(Error::invalid("--public goes with -o hf://datasets/OWNER/NAME"));
            }
            _ => {}
        }
        self.machine.check(false)
    }

    /// Writes whatever of the export its folder does not hold yet.
    ///
    /// With a `session`, a query may name its tables, and uses its threads, caches and loaded models.
    /// This needs Tokio's multi-threaded runtime.
    pub async fn run(&self, session: Option<&Session>, monitor: &Monitor) -> Result<ExportSummary> {
        self.check()?;
        if (self.gzip || self.derived.is_some()) && self.format != ExportFormat::WebDataset {
            return Err(Error::invalid("--gzip and --derived go with --format webdataset"));
        }
        let (own, output) = (self.machine.session(session)?, &self.output);
        let (engine, roots) = (own.engine(), MovedRoots::new(&self.map_root)?);
        if let Some(kind) = &self.derived {
            let written =
                export::derived(&self.source, output, kind, &roots, self.overwrite, engine);
            let written = monitor.unless_stopped(written).await?;
            tracing::info!("{output} has {} {kind} shards", written.shards);
            return Ok(ExportSummary {
                splits: Vec::new(),
                failed: written.failed_recordings as u64,
            });
        }

        let (spec, decoded_before) = (self.spec(roots, session)?, own.usage().decodes);
        let splits =
            spec.run(engine, own.settings(), monitor.row_counter(), monitor.byte_counter());
        let splits = monitor.unless_stopped(splits).await;
        monitor.end_progress();
        let splits = splits?;
        if let decodes @ 1.. = own.usage().decodes - decoded_before {
            tracing::info!("decoded {} recordings", HumanCount(decodes));
        }
        for Split { name, files, rows, seconds, bytes } in &splits {
            let audio = (*seconds > 0.0).then(|| format!("{:.2} h of audio, ", seconds / 3600.0));
            let (rows, audio, bytes) =
                (HumanCount(*rows), audio.unwrap_or_default(), HumanBytes(*bytes));
            tracing::info!("{output}: {name} has {rows} rows, {audio}{bytes} in {files} files");
        }
        Ok(ExportSummary { splits, failed: 0 })
    }

    fn sizes(&self) -> Vec<(String, Size)> {
        if self.split_hours.is_empty() {
            return self
                .split
                .iter()
                .map(|(name, weight)| (name.clone(), Size::Weight(*weight)))
                .collect();
        }
        let rest = self.split.first().map_or("train", |(name, _)| name);
        let rest = if self.split.is_empty() && self.split_hours.iter().any(|(name, _)| name == rest)
        {
            "rest"
        } else {
            rest
        };
        let sized =
            self.split_hours.iter().map(|(name, hours)| (name.clone(), Size::Hours(*hours)));
        [(rest.into(), Size::Rest)].into_iter().chain(sized).collect()
    }

    fn encoding(&self) -> Result<Encoding> {
        let codec = self.audio_format.map(|format| match format {
            AudioFormat::Flac => Codec::Flac,
            AudioFormat::Wav => Codec::Wav,
            AudioFormat::Opus => Codec::Opus,
            AudioFormat::Mp3 => Codec::Mp3,
        });
        let codec = match (self.format, codec) {
            (ExportFormat::LjSpeech | ExportFormat::Kaldi, None) => Some(Codec::Wav),
            (ExportFormat::LjSpeech, Some(other)) if other != Codec::Wav => {
                return Err(Error::invalid(
                    "--format ljspeech has WAV clips; for others, use --format audiofolder",
                ));
            }
            _ => codec,
        };
        let Self { sample_rate: mut rate, bits, keep_channels, loudness, pad, .. } = *self;
        // Its manifest states one rate, and readers agree on that of an Opus file only at 48 kHz.
        if (self.format, codec) == (ExportFormat::Lhotse, Some(Codec::Opus))
            && *rate.get_or_insert(OPUS_RATE) != OPUS_RATE
        {
            return Err(Error::invalid("Opus for Lhotse has a --sample-rate of 48000"));
        }
        let encoding =
            Encoding { codec, rate, bits, keep_channels, loudness, pad: pad.unwrap_or(0.0) };
        encoding.check().map(|()| encoding)
    }

    fn subtitles(&self, format: SubtitleFormat) -> Result<Format> {
        let arranges = self.columns.is_some() || !self.sizes().is_empty() || self.shuffle;
        match arranges || self.audio_options().iter().any(|(_, is_set)| *is_set) {
            true => Err(Error::invalid(
                "this format writes each recording's text in order, so it takes no --columns, --split, --shuffle or flags for audio",
            )),
            false => Ok(Format::Subtitles(format)),
        }
    }

    fn spec(&self, roots: MovedRoots, tables: Option<&Session>) -> Result<ExportSpec> {
        let format = match (self.format, self.machine.batch_size) {
            (ExportFormat::HuggingFace, _) => Format::HuggingFace,
            (ExportFormat::WebDataset, _) => Format::WebDataset { gzip: self.gzip },
            (ExportFormat::Nemo, _) => Format::Nemo,
            (ExportFormat::Lhotse, _) => Format::Lhotse,
            (ExportFormat::LjSpeech, _) => Format::LjSpeech {
                lists_speakers: self.columns.iter().flatten().any(|name| name == SPEAKER),
            },
            (ExportFormat::AudioFolder, _) => Format::AudioFolder,
            (ExportFormat::Kaldi, _) => Format::Kaldi,
            (ExportFormat::Srt, _) => self.subtitles(SubtitleFormat::Srt)?,
            (ExportFormat::Vtt, _) => self.subtitles(SubtitleFormat::Vtt)?,
            (ExportFormat::TextGrid, _) => self.subtitles(SubtitleFormat::TextGrid)?,
            (ExportFormat::Ctm, _) => self.subtitles(SubtitleFormat::Ctm)?,
            (ExportFormat::Rttm, _) => self.subtitles(SubtitleFormat::Rttm)?,
            (ExportFormat::Tensors, _)
                if self.audio_options().iter().any(|(_, is_set)| *is_set) =>
            {
                return Err(Error::invalid(
                    "--format tensors writes a column as it is, so it takes no flags for audio",
                ));
            }
            (ExportFormat::Tensors, Some(size)) => Format::Tensors { batch_size: size.get() },
            (ExportFormat::Tensors, None) => {
                return Err(Error::invalid("--format tensors needs --batch-size"));
            }
        };
        Ok(ExportSpec {
            selection: RowSelection {
                source: self.source.clone(),
                condition: self.condition.clone(),
                columns: self.columns.clone(),
                all: self.all,
                splits: self.sizes(),
                stratify: self.stratify.clone(),
                split_by: self.split_by.clone(),
                seed: self.seed,
                catalogs: tables.map(|session| session.context().state().catalog_list().clone()),
            },
            output: self.output.clone(),
            format,
            encoding: self.encoding()?,
            skip_missing: self.skip_missing,
            shuffle: self.shuffle,
            max_file_bytes: self.max_shard_size as u64,
            roots,
            overwrite: self.overwrite,
            public: self.public,
        })
    }
}
