//! `earrow transcribe` and `earrow run`.

use std::fmt::Write;
use std::num::{NonZeroU64, NonZeroUsize};
use std::time::Duration;

use clap::Args;
use itertools::Itertools;

use super::decoding::DecodingFlags;
use super::flags::{MachineFlags, OutputFormat};
use super::print::{print, to_stdout};
use super::signals::stoppable;
use super::status::{DONE, Exit, done_with, wrong_usage};
use crate::api::console::Console;
use crate::api::{Job, Monitor, Transcribe, Vad, values};
use crate::error::Error;
use crate::jobs::{Parameter, Recipe};
use crate::report::text::table;

const INPUT_HELP: &str = "Files, folders, globs, brace patterns such as 'x-{000..009}.tar', URLs, or an earlier job's folder";

#[derive(Args)]
pub struct TranscribeFlags {
    #[arg(value_name = "INPUT", required = true, help = INPUT_HELP)]
    inputs: Vec<String>,
    /// The job's folder
    #[arg(short, long, value_name = "DIR")]
    output: String,
    /// A Whisper size, parakeet, or the repository or folder of a Whisper, Parakeet or wav2vec2 model [default: base]
    #[arg(long)]
    model: Option<String>,
    /// Where the speech segments come from
    #[arg(long, default_value = "silero")]
    vad: Vad,
    /// With --vad shards: their folder, if they do not lie with the audio
    #[arg(long, value_name = "DIR")]
    derived_dir: Option<String>,
    /// The longest a chunk may be [default: 28]
    #[arg(long, value_name = "S")]
    max_seconds: Option<f64>,
    /// Drop shorter chunks
    #[arg(long, value_name = "S")]
    min_seconds: Option<f64>,
    /// Start a new chunk at a longer pause
    #[arg(long, value_name = "S")]
    max_gap: Option<f64>,
    /// Tell the speakers apart, and end a chunk where the speaker changes
    #[arg(long, help_heading = "Speakers")]
    diarize: bool,
    /// The fewest speakers in a recording
    #[arg(long, value_name = "N", help_heading = "Speakers")]
    min_speakers: Option<NonZeroUsize>,
    /// The most speakers in a recording
    #[arg(long, value_name = "N", help_heading = "Speakers")]
    max_speakers: Option<NonZeroUsize>,
    /// What embeds the voices: ge2e, wespeaker or an .onnx file [default: ge2e]
    #[arg(long, value_name = "MODEL", help_heading = "Speakers")]
    speaker_model: Option<String>,
    #[command(flatten, next_help_heading = "Decoding")]
    decoding: DecodingFlags,
    /// Take each recording's language from this column, and detect it where that is empty
    #[arg(long, value_name = "COLUMN", help_heading = "Decoding")]
    language_column: Option<String>,
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    pub machine: MachineFlags,
}

#[derive(Args)]
pub struct RunFlags {
    /// A built-in recipe's name, or a .sql file
    #[arg(required_unless_present = "list")]
    recipe: Option<String>,
    #[arg(value_name = "INPUT", required_unless_present_any = ["list", "show"], help = INPUT_HELP)]
    inputs: Vec<String>,
    /// The job's folder. Without one, the rows are printed and nothing is stored
    #[arg(short, long, value_name = "DIR")]
    output: Option<String>,
    /// How the rows are printed
    #[arg(long, default_value = "table", conflicts_with = "output")]
    format: OutputFormat,
    /// Set one of the recipe's parameters
    #[arg(short, long = "param", value_name = "NAME=VALUE", value_parser = values::assignment)]
    parameters: Vec<(String, String)>,
    /// List the built-in recipes and their parameters, or those of RECIPE
    #[arg(long)]
    list: bool,
    /// Print the recipe's SQL, to start your own from
    #[arg(long)]
    show: bool,
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    pub machine: MachineFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Job")]
struct JobFlags {
    /// Columns that name the data's folders, or none [default: the recipe's]
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', requires = "output")]
    partition_by: Option<Vec<String>>,
    /// Read the input in this layout, and not in whichever it is found to have
    #[arg(long)]
    layout: Option<String>,
    /// Only the first N recordings; a later run without it carries on
    #[arg(long, value_name = "N", requires = "output")]
    limit: Option<u64>,
    /// Commit the recordings that are finished at least this often
    #[arg(long, value_name = "SECONDS", default_value = "300", value_parser = values::duration)]
    commit_every: Duration,
    /// Do only share I of the input, counted from 0, while other processes do theirs
    #[arg(long, value_name = "I", requires = "output")]
    rank: Option<u64>,
    /// The number of shares
    #[arg(long, value_name = "N", requires = "output")]
    world_size: Option<NonZeroU64>,
    /// Have the executors of this scheduler do the work
    #[cfg(feature = "cluster")]
    #[arg(long, value_name = "df://HOST:PORT", requires = "output")]
    cluster: Option<String>,
    /// Try the recordings that failed again
    #[arg(long, requires = "output")]
    retry_failed: bool,
    /// Start afresh, deleting what an earlier job wrote to the folder
    #[arg(long, requires = "output")]
    overwrite: bool,
}

pub async fn transcribe(flags: TranscribeFlags, console: &Console) -> Exit {
    let transcribe = Transcribe {
        model: flags.model,
        vad: flags.vad,
        derived_dir: flags.derived_dir,
        max_seconds: flags.max_seconds,
        min_seconds: flags.min_seconds,
        max_gap: flags.max_gap,
        language_column: flags.language_column,
        diarize: flags.diarize,
        min_speakers: flags.min_speakers,
        max_speakers: flags.max_speakers,
        speaker_model: flags.speaker_model,
        decode_options: flags.decoding.0,
    };
    transcribe.check().map_err(wrong_usage)?;
    execute(transcribe.job(flags.inputs, flags.output)?, flags.job, &flags.machine, console).await
}

pub async fn run(flags: RunFlags, console: &Console) -> Exit {
    let RunFlags { parameters, inputs, machine, .. } = flags;
    match (flags.recipe, flags.output) {
        (None, _) => to_stdout(&Recipe::built_in()?.iter().map(describe).join("\n"))?,
        (Some(recipe), _) if flags.show => to_stdout(&Recipe::load(&recipe)?.sql)?,
        (Some(recipe), _) if flags.list => to_stdout(&describe(&Recipe::load(&recipe)?))?,
        (Some(recipe), Some(output)) => {
            let job = Job { parameters, ..Job::new(recipe, inputs, output) };
            return execute(job, flags.job, &machine, console).await;
        }
        (Some(recipe), None) => {
            let (session, layout) = (machine.parse()?.session(None)?, flags.job.layout.as_deref());
            let rows = session.recipe(&recipe, &parameters, &inputs, layout).await?;
            print(rows.execute_stream().await.map_err(Error::from)?, flags.format).await?;
        }
    }
    Ok(DONE)
}

fn describe(recipe: &Recipe) -> String {
    let mut text = format!("{}: {}\n", recipe.name, recipe.summary);
    for Parameter { name, default, help, .. } in &recipe.parameters {
        let assignment = format!(
            "{name}={}",
            default.as_str().map_or_else(|| default.to_string(), String::from)
        );
        let _ = writeln!(text, "  -p {assignment:<20} {help}");
    }
    text
}

async fn execute(job: Job, flags: JobFlags, machine: &MachineFlags, console: &Console) -> Exit {
    let job = Job {
        partition_by: flags.partition_by.map(values::partition_columns),
        layout: flags.layout,
        limit: flags.limit,
        commit_every: flags.commit_every,
        rank: flags.rank,
        world_size: flags.world_size,
        #[cfg(feature = "cluster")]
        cluster: flags.cluster,
        retry_failed: flags.retry_failed,
        overwrite: flags.overwrite,
        machine: machine.parse()?,
        ..job
    };
    job.check().map_err(wrong_usage)?;
    let monitor = Monitor::default();
    let summary = stoppable(job.run(None, &monitor), &monitor, console).await?;
    if let Some(rows) = summary.closing {
        to_stdout(&table(&rows.schema(), &[rows], usize::MAX)?)?;
    }
    Ok(done_with(summary.failed))
}
