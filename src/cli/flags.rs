//! The commands and their flags.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, ValueEnum};

use crate::error::{Error, Result};
use crate::models::Device;
use crate::query::{Resources, Settings};
use crate::sources::layouts::Share;

/// SQL over speech corpora: find, cut and transcribe speech, into partitioned Parquet.
#[derive(Parser)]
#[command(name = "earrow", version, max_term_width = 100)]
#[command(
    after_help = "Exit status: 0 done, 1 error, 2 wrong usage, 3 done but some recordings failed, 130 or 143 stopped."
)]
pub enum Command {
    /// Transcribe recordings into a folder; the same command finishes a job that was stopped
    Transcribe(Box<Transcribe>),
    /// Run a recipe, built in or your own, over recordings into a folder
    Run(Box<Run>),
    /// Run SQL, from the argument, a file or standard input, or else in a shell
    Sql(Sql),
    /// Write a job's rows or a query's, with their audio, as a training set
    Export(super::export::Flags),
    /// Write one HTML file about a job: hours, histograms, failures, and clips to listen to
    Report(super::report::Flags),
    /// Fetch ONNX Runtime and the models ahead of time, and print what is in use
    Setup(Setup),
    /// Hand out the work of `--cluster` commands to executors
    #[cfg(feature = "cluster")]
    Scheduler(super::servers::Scheduler),
    /// Work for a scheduler
    #[cfg(feature = "cluster")]
    Executor(super::servers::Executor),
}

impl Command {
    pub fn threads(&self) -> Option<NonZeroUsize> {
        match self {
            Self::Transcribe(flags) => flags.machine.threads,
            Self::Run(flags) => flags.machine.threads,
            Self::Sql(Sql { machine, .. }) | Self::Export(super::export::Flags { machine, .. }) => {
                machine.threads
            }
            _ => None,
        }
    }
}

/// On a cluster, each executor has these flags of its own.
const OF_EXECUTORS: [&str; 3] = ["device", "threads", "memory"];
const INPUT_HELP: &str = "Files, folders, globs, brace patterns such as 'x-{000..009}.tar', URLs, or an earlier job's folder";

#[derive(Args)]
pub struct Transcribe {
    #[arg(value_name = "INPUT", required = true, help = INPUT_HELP)]
    pub inputs: Vec<String>,
    /// The job's folder
    #[arg(short, long, value_name = "DIR")]
    pub output: String,
    /// A Whisper size, or the repository or folder of a Whisper or wav2vec2 model [default: base]
    #[arg(long)]
    pub model: Option<String>,
    /// Where the speech segments come from
    #[arg(long, default_value = "silero")]
    pub vad: Vad,
    /// With --vad shards: their folder, if they do not lie with the audio
    #[arg(long, value_name = "DIR")]
    pub derived_dir: Option<String>,
    /// The longest a chunk may be [default: 28]
    #[arg(long, value_name = "S", value_parser = seconds)]
    pub max_seconds: Option<String>,
    /// Drop shorter chunks
    #[arg(long, value_name = "S", value_parser = seconds)]
    pub min_seconds: Option<String>,
    /// Start a new chunk at a longer pause
    #[arg(long, value_name = "S", value_parser = seconds)]
    pub max_gap: Option<String>,
    #[command(flatten)]
    pub decoding: Decoding,
    #[command(flatten)]
    pub job: Job,
    #[command(flatten)]
    pub machine: Machine,
}

#[derive(Args)]
#[command(next_help_heading = "Decoding")]
pub struct Decoding {
    /// A code such as en, or auto to detect it in each chunk [default: auto]
    #[arg(long)]
    pub language: Option<String>,
    /// Take each recording's language from this column, and detect it where that is empty
    #[arg(long, value_name = "COLUMN", conflicts_with = "language")]
    pub language_column: Option<String>,
    /// translate gives English text [default: transcribe]
    #[arg(long, value_parser = ["transcribe", "translate"])]
    pub task: Option<String>,
    /// Add the column segments, or that and words [default: none]
    #[arg(long, value_parser = ["none", "segments", "words"])]
    pub timestamps: Option<String>,
    /// fit shortens the encoder's 30 s to a short chunk: faster, and a little less accurate [default: full]
    #[arg(long, value_parser = ["full", "fit"])]
    pub window: Option<String>,
    /// Beams to search with; 1 is greedy [default: 1]
    #[arg(long, value_name = "N")]
    pub beam_size: Option<NonZeroUsize>,
    /// Text whose style and spellings every chunk should follow
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub prompt: Option<String>,
    /// Keep the first result, even if it loops or is unsure
    #[arg(long)]
    pub no_fallback: bool,
    /// For the samples that the fallback draws [default: 0]
    #[arg(long, value_name = "N")]
    pub seed: Option<u32>,
    /// Keep the text of chunks in which no speech is heard, such as songs
    #[arg(long)]
    pub no_speech_check: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Vad {
    /// Find them with Silero VAD
    Silero,
    /// Take them from WhisperSpeech's vad shards
    Shards,
    /// Take each recording whole
    None,
}

#[derive(Args)]
pub struct Run {
    /// A built-in recipe's name, or a .sql file
    #[arg(required_unless_present = "list")]
    pub recipe: Option<String>,
    #[arg(value_name = "INPUT", required_unless_present_any = ["list", "show"], help = INPUT_HELP)]
    pub inputs: Vec<String>,
    /// The job's folder. Without one, the rows are printed and nothing is stored
    #[arg(short, long, value_name = "DIR")]
    pub output: Option<String>,
    /// Of the printed rows
    #[arg(long, default_value = "table", conflicts_with = "output")]
    pub format: Format,
    /// Set one of the recipe's parameters
    #[arg(short, long = "param", value_name = "NAME=VALUE", value_parser = assignment)]
    pub parameters: Vec<(String, String)>,
    /// List the built-in recipes and their parameters, or those of RECIPE
    #[arg(long)]
    pub list: bool,
    /// Print the recipe's SQL, to start your own from
    #[arg(long)]
    pub show: bool,
    #[command(flatten)]
    pub job: Job,
    #[command(flatten)]
    pub machine: Machine,
}

#[derive(Args)]
#[command(next_help_heading = "Job")]
pub struct Job {
    /// Columns that name the data's folders, or none [default: the recipe's]
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', requires = "output")]
    pub partition_by: Option<Vec<String>>,
    /// Read the input in this layout, and not in whichever it is found to have
    #[arg(long)]
    pub layout: Option<String>,
    /// Only the first N recordings; a later run without it carries on
    #[arg(long, value_name = "N", requires = "output")]
    pub limit: Option<u64>,
    /// Commit the recordings that are finished at least this often
    #[arg(long, value_name = "SECONDS", default_value = "300", value_parser = interval)]
    pub commit_every: Duration,
    /// Do only share I of the input, counted from 0, while other processes do theirs
    #[arg(long, value_name = "I", requires_all = ["world_size", "output"], conflicts_with = "overwrite")]
    pub rank: Option<u64>,
    /// The number of shares
    #[arg(long, value_name = "N", requires = "rank")]
    pub world_size: Option<NonZeroU64>,
    /// Have the executors of this scheduler do the work
    #[cfg(feature = "cluster")]
    #[arg(long, value_name = "df://HOST:PORT", requires = "output", conflicts_with_all = OF_EXECUTORS)]
    #[arg(conflicts_with = "rank")]
    pub cluster: Option<String>,
    /// Try the recordings that failed again
    #[arg(long, requires = "output")]
    pub retry_failed: bool,
    /// Start afresh, deleting what an earlier job wrote to the folder
    #[arg(long, requires = "output")]
    pub overwrite: bool,
}

#[derive(Args)]
pub struct Sql {
    /// Statements, with ; between them
    #[arg(conflicts_with = "file")]
    pub query: Option<String>,
    /// Read the statements from a file
    #[arg(short, long)]
    pub file: Option<PathBuf>,
    /// Give $NAME a value: a number, true, false or NULL if it looks like one, and otherwise text
    #[arg(short, long = "param", value_name = "NAME=VALUE", value_parser = assignment)]
    pub parameters: Vec<(String, String)>,
    /// Run the queries on the executors of this scheduler
    #[cfg(feature = "cluster")]
    #[arg(long, value_name = "df://HOST:PORT", conflicts_with_all = OF_EXECUTORS)]
    pub cluster: Option<String>,
    /// Print the reference of earrow's functions, as Markdown
    #[arg(long, exclusive = true)]
    pub reference: bool,
    #[arg(long, default_value = "table")]
    pub format: Format,
    #[command(flatten)]
    pub machine: Machine,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Jsonl,
    /// An Arrow IPC stream
    Arrow,
}

#[derive(Args)]
pub struct Setup {
    /// A Whisper size, or the repository or folder of any model; it may be repeated
    #[arg(long, default_value = "base")]
    pub model: Vec<String>,
    #[command(flatten)]
    pub arithmetic: Arithmetic,
}

#[derive(Args, Default)]
pub struct Arithmetic {
    /// Where models run; auto, the default, takes the first GPU if there is one
    #[arg(long, value_name = "auto|cpu|cuda[:0,1]")]
    pub device: Option<String>,
    /// auto, the default, is int8 on the CPU and f16 on a GPU, or what a resumed job began with
    #[arg(long, value_name = "auto|int8|f16|f32")]
    pub precision: Option<String>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Machine")]
pub struct Machine {
    #[command(flatten)]
    pub arithmetic: Arithmetic,
    /// Clips that each thread or GPU decodes together [default: by memory, at most 8 or 64]
    #[arg(long, value_name = "N")]
    pub batch_size: Option<NonZeroUsize>,
    /// Threads for decoding and models [default: one per core]
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZeroUsize>,
    /// The most memory to use, for models, audio and queries together, such as 8G [default: 3/4 of the machine's]
    #[arg(long, value_name = "SIZE", value_parser = memory)]
    pub memory: Option<usize>,
}

impl Job {
    pub fn share(&self) -> Result<Share> {
        match self.rank.zip(self.world_size) {
            None => Ok(Share::ALL),
            Some((index, of)) if index < of.get() => Ok(Share { index, of: of.get() }),
            Some((_, of)) => {
                Err(Error::invalid(format!("--rank counts from 0, so it is less than {of}")))
            }
        }
    }
}

impl Arithmetic {
    /// int8 has no use for a GPU, or for the large runtime that goes with one.
    pub fn device(&self) -> Result<Device> {
        match self.device.as_deref().unwrap_or("auto").parse()? {
            Device::Auto if self.precision.as_deref() == Some("int8") => Ok(Device::Cpu),
            device => Ok(device),
        }
    }

    pub fn settings(&self) -> Result<Settings> {
        let mut settings = Settings::default();
        settings.set("precision", self.precision.as_deref().unwrap_or("auto"))?;
        Ok(settings)
    }
}

impl Machine {
    pub fn settings(&self) -> Result<Settings> {
        let mut settings = self.arithmetic.settings()?;
        self.batch_size
            .iter()
            .try_for_each(|size| settings.set("batch_size", &size.to_string()))?;
        Ok(settings)
    }

    pub fn resources(&self) -> Result<Resources> {
        Ok(Resources {
            threads: self.threads,
            memory: self.memory,
            device: self.arithmetic.device()?,
        })
    }

    pub fn asks_for_resources(&self) -> bool {
        self.threads.is_some() || self.memory.is_some() || self.arithmetic.device.is_some()
    }
}

pub fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.into(), value.into()))
        .ok_or("expected NAME=VALUE")
}

fn seconds(text: &str) -> Result<String, &'static str> {
    text.parse::<f64>()
        .ok()
        .filter(|seconds| seconds.is_finite() && *seconds >= 0.0)
        .map(|_| text.into())
        .ok_or("expected a number of seconds")
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=1e6).contains(seconds));
    seconds
        .map(Duration::from_secs_f64)
        .ok_or("expected a number of seconds, from 0.001 to 1000000")
}

/// `512M`, `1.5G`, `4GiB`: all in powers of 1,024.
pub fn bytes(text: &str) -> Result<usize, &'static str> {
    let text = text.to_ascii_uppercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let power = ["", "K", "M", "G", "T"]
        .iter()
        .position(|known| *known == unit.trim_end_matches(['B', 'I']));
    let bytes = number
        .trim()
        .parse::<f64>()
        .ok()
        .zip(power)
        .map(|(number, power)| (number * 1024_f64.powi(power as i32)) as usize);
    bytes.filter(|&bytes| bytes > 0).ok_or("expected a size such as 4G")
}

pub fn memory(text: &str) -> Result<usize, &'static str> {
    bytes(text)
        .ok()
        .filter(|&bytes| bytes >= 64 << 20)
        .ok_or("expected a size of at least 64M, such as 4G")
}
