//! `earrow export`.

use clap::Args;

use super::flags::MachineFlags;
use super::status::{Exit, done_with, wrong_usage};
use super::stderr::with_progress;
use crate::api::console::Console;
use crate::api::{AudioFormat, Export, ExportFormat, Monitor, values};

#[derive(Args)]
pub struct ExportFlags {
    /// A job's folder, a query, or a .sql file with one
    source: String,
    /// The folder to write, or hf://datasets/OWNER/NAME to upload to the Hugging Face Hub
    #[arg(short, long, value_name = "DIR")]
    output: String,
    #[arg(long, default_value = "hf")]
    format: ExportFormat,
    /// Only the rows for which this SQL condition holds
    #[arg(long = "where", value_name = "CONDITION")]
    condition: Option<String>,
    /// Keep the rows whose transcript is suspect or empty, or whose keep is false
    #[arg(long)]
    all: bool,
    /// Only these columns, in this order
    #[arg(long, value_delimiter = ',')]
    columns: Option<Vec<String>>,
    /// Shares such as train=0.98,test=0.02, or lengths such as test=5h,validation=30m with the rest in train [default: as a column split says, or all train]
    #[arg(long, value_name = "NAME=SIZE", value_delimiter = ',', value_parser = values::split)]
    split: Vec<(String, f64, bool)>,
    /// Give each split its share of each value of this, such as language
    #[arg(long, value_name = "EXPRESSION")]
    stratify: Option<String>,
    /// Rows with the same value of this stay in one split [default: speaker, or the recording]
    #[arg(long, value_name = "EXPRESSION")]
    split_by: Option<String>,
    /// Write the rows in a random order
    #[arg(long)]
    shuffle: bool,
    /// The seed of the splits and the shuffle
    #[arg(long, default_value = "0")]
    seed: u64,
    /// The most that one Parquet file or tar holds
    #[arg(long, value_name = "SIZE", default_value = "500M", value_parser = values::size)]
    max_shard_size: usize,
    /// Compress WebDataset shards
    #[arg(long)]
    gzip: bool,
    /// Write one WhisperSpeech shard for each of the job's audio shards: vad, or MODEL-txt
    #[arg(long, value_name = "KIND")]
    derived: Option<String>,
    /// Look under NEW for audio that was under OLD when the job ran
    #[arg(long, value_name = "OLD=NEW", value_parser = values::assignment)]
    map_root: Vec<(String, String)>,
    /// Leave out the rows whose audio is gone or has changed
    #[arg(long)]
    skip_missing: bool,
    /// Replace an earlier export, once all files of the new one are written
    #[arg(long)]
    overwrite: bool,
    /// Make a new repository on the Hub public, or upload to one that is
    #[arg(long)]
    public: bool,
    #[command(flatten)]
    audio: AudioFlags,
    #[command(flatten)]
    pub machine: MachineFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Audio")]
struct AudioFlags {
    /// [default: the source's]
    #[arg(long, value_name = "HZ")]
    sample_rate: Option<u32>,
    /// [default: flac, but a whole file that needs no change stays as it is; wav for ljspeech and kaldi]
    #[arg(long)]
    audio_format: Option<AudioFormat>,
    /// [default: 16]
    #[arg(long, value_name = "16|24")]
    bits: Option<u32>,
    /// Keep the source's channels, and do not average them
    #[arg(long)]
    keep_channels: bool,
    /// Bring each clip to this loudness, such as -23, or as near as it gets without clipping
    #[arg(long, value_name = "LUFS", allow_negative_numbers = true)]
    loudness: Option<f64>,
    /// Add this much silence at each end of each clip
    #[arg(long, value_name = "SECONDS")]
    pad: Option<f64>,
}

pub async fn run(flags: ExportFlags, console: &Console) -> Exit {
    let export = Export {
        source: flags.source,
        output: flags.output,
        format: flags.format,
        condition: flags.condition,
        all: flags.all,
        columns: flags.columns,
        split: Vec::new(),
        split_hours: Vec::new(),
        stratify: flags.stratify,
        skip_missing: flags.skip_missing,
        pad: flags.audio.pad,
        split_by: flags.split_by,
        shuffle: flags.shuffle,
        seed: flags.seed,
        max_shard_size: flags.max_shard_size,
        gzip: flags.gzip,
        derived: flags.derived,
        map_root: flags.map_root,
        overwrite: flags.overwrite,
        public: flags.public,
        sample_rate: flags.audio.sample_rate,
        audio_format: flags.audio.audio_format,
        bits: flags.audio.bits,
        keep_channels: flags.audio.keep_channels,
        loudness: flags.audio.loudness,
        machine: flags.machine.parse()?,
    };
    let export = flags.split.into_iter().fold(export, Export::with_split);
    export.check().map_err(wrong_usage)?;
    let monitor = Monitor::default();
    Ok(done_with(with_progress(export.run(None, &monitor), &monitor, console).await?.failed))
}
