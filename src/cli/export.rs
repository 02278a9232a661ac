//! `earrow export`.

use std::time::Instant;

use clap::{Args, ValueEnum};
use indicatif::{HumanBytes, HumanCount, HumanDuration};
use serde_json::json;

use super::flags::{Machine, assignment, bytes};
use super::{Host, Outcome};
use crate::audio::{Container, RATES};
use crate::error::{Error, Result};
use crate::export::{self, Export, Roots, Selection};
use crate::sources::resolve::Encoding;

#[derive(Args)]
pub struct Flags {
    /// A job's folder, a query, or a .sql file with one
    source: String,
    /// The folder to write
    #[arg(short, long, value_name = "DIR")]
    output: String,
    #[arg(long)]
    format: Format,
    /// Only the rows for which this SQL condition holds
    #[arg(long = "where", value_name = "CONDITION")]
    condition: Option<String>,
    /// Keep the rows whose transcript is suspect or empty
    #[arg(long)]
    all: bool,
    /// Only these columns, in this order
    #[arg(long, value_delimiter = ',')]
    columns: Option<Vec<String>>,
    /// Shares of the rows, such as train=0.98,validation=0.01,test=0.01 [default: as a column split says, or all train]
    #[arg(long, value_name = "NAME=WEIGHT", value_delimiter = ',', value_parser = share)]
    split: Vec<(String, f64)>,
    /// Rows with the same value of this stay in one split [default: speaker, or the recording]
    #[arg(long, value_name = "EXPRESSION", requires = "split")]
    split_by: Option<String>,
    /// Write the rows in a random order
    #[arg(long)]
    shuffle: bool,
    /// For the splits and the shuffle
    #[arg(long, default_value = "0")]
    seed: u64,
    /// The most that one Parquet file or tar holds
    #[arg(long, value_name = "SIZE", default_value = "500M", value_parser = bytes)]
    max_shard_size: usize,
    /// Compress WebDataset shards
    #[arg(long)]
    gzip: bool,
    /// Write one WhisperSpeech shard for each of the job's audio shards: vad, or MODEL-txt
    #[arg(long, value_name = "KIND", conflicts_with_all = ["condition", "columns", "split", "shuffle", "Audio"])]
    derived: Option<String>,
    /// Look under NEW for audio that was under OLD when the job ran
    #[arg(long, value_name = "OLD=NEW", value_parser = assignment)]
    map_root: Vec<(String, String)>,
    /// Replace an earlier export, once the new one is complete
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    audio: Audio,
    #[command(flatten)]
    pub machine: Machine,
}

#[derive(Args)]
#[command(next_help_heading = "Audio")]
struct Audio {
    /// [default: the source's]
    #[arg(long, value_name = "HZ", value_parser = clap::value_parser!(u32).range(i64::from(*RATES.start())..=i64::from(*RATES.end())))]
    sample_rate: Option<u32>,
    /// [default: flac, but a whole file that needs no change stays as it is]
    #[arg(long)]
    audio_format: Option<AudioFormat>,
    /// [default: 16]
    #[arg(long, value_parser = ["16", "24"])]
    bits: Option<String>,
    /// Keep the source's channels, and do not average them
    #[arg(long)]
    keep_channels: bool,
    /// Bring each clip to this loudness, such as -23, or as near as it gets without clipping
    #[arg(long, value_name = "LUFS", allow_negative_numbers = true, value_parser = loudness)]
    loudness: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// Parquet with the audio in it, and a dataset card
    Hf,
    /// Tar shards
    Webdataset,
    /// A manifest of JSON lines for each split
    Nemo,
    /// A manifest of cuts for each split
    Lhotse,
    /// Raw float32 batches of --batch-size rows, with their keys and texts
    Tensors,
}

#[derive(Clone, Copy, ValueEnum)]
enum AudioFormat {
    Flac,
    Wav,
}

fn share(text: &str) -> Result<(String, f64), &'static str> {
    let (name, weight) = assignment(text)?;
    if !export::is_split_name(&name) {
        return Err("a split's name is letters, digits and _, and not 'all'");
    }
    weight
        .parse()
        .ok()
        .filter(|weight: &f64| weight.is_finite() && *weight > 0.0)
        .map(|weight| (name, weight))
        .ok_or("a weight is a number over 0")
}

fn loudness(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|lufs| Encoding::LOUDNESS.contains(lufs)).ok_or("expected -70 to 0")
}

pub async fn run(flags: Flags, host: &Host) -> Result<Outcome> {
    let console = &host.console;
    if (flags.gzip || flags.derived.is_some()) && flags.format != Format::Webdataset {
        return Err(Error::invalid("--gzip and --derived go with --format webdataset"));
    }
    let (session, settings, roots) =
        (host.session(&flags.machine)?, flags.machine.settings()?, Roots::new(&flags.map_root)?);
    if let Some(kind) = &flags.derived {
        let (source, engine) = (&flags.source, session.engine());
        let written = export::derived(source, &flags.output, kind, &roots, flags.overwrite, engine);
        let written = host.unless_stopped(written).await?;
        console.say(format_args!("{} has {} {kind} shards", flags.output, written.shards));
        return Ok(Outcome { some_failed: written.failed_recordings > 0, summary: json!([]) });
    }

    let Audio { sample_rate, audio_format, bits, keep_channels, loudness } = flags.audio;
    if flags.format == Format::Tensors
        && (sample_rate.is_some()
            || audio_format.is_some()
            || bits.is_some()
            || keep_channels
            || loudness.is_some())
    {
        return Err(Error::invalid(
            "--format tensors writes a column as it is, so it takes no flags for audio",
        ));
    }
    let container = audio_format.map(|format| match format {
        AudioFormat::Flac => Container::Flac,
        AudioFormat::Wav => Container::Wav,
    });
    let export = Export {
        selection: Selection {
            source: flags.source,
            condition: flags.condition,
            columns: flags.columns,
            all: flags.all,
            splits: flags.split,
            split_by: flags.split_by,
            seed: flags.seed,
            catalogs: host
                .session
                .as_ref()
                .map(|host| host.context().state().catalog_list().clone()),
        },
        output: flags.output.clone(),
        format: match flags.format {
            Format::Hf => export::Format::HuggingFace,
            Format::Webdataset => export::Format::WebDataset { gzip: flags.gzip },
            Format::Nemo => export::Format::Nemo,
            Format::Lhotse => export::Format::Lhotse,
            Format::Tensors => export::Format::Tensors {
                batch_size: settings
                    .batch_size
                    .ok_or_else(|| Error::invalid("--format tensors needs --batch-size"))?,
            },
        },
        encoding: Encoding {
            container,
            rate: sample_rate,
            bits: bits.and_then(|bits| bits.parse().ok()),
            keep_channels,
            loudness,
        },
        shuffle: flags.shuffle,
        max_file_bytes: flags.max_shard_size as u64,
        roots,
        overwrite: flags.overwrite,
    };
    let (line, stop, mut began) = (console.clone(), host.stop.clone(), None);
    let progress = move |done: u64, all: u64| {
        let (started, before) = *began.get_or_insert((Instant::now(), done));
        let left = started.elapsed().mul_f64((all - done) as f64 / (done - before).max(1) as f64);
        let [done, all] = [done, all].map(HumanCount);
        line.progress(format_args!("{done} of {all} rows, {} left", HumanDuration(left)));
        if stop.is_cancelled() { Err(Error::interrupted()) } else { Ok(()) }
    };
    let decoded_before = session.usage().decodes;
    let splits = host.unless_stopped(export.run(session.engine(), settings, progress)).await?;
    if let decodes @ 1.. = session.usage().decodes - decoded_before {
        console.say(format_args!("decoded {} recordings", HumanCount(decodes)));
    }
    for split in &splits {
        let (rows, bytes) = (HumanCount(split.rows), HumanBytes(split.bytes));
        let audio =
            (split.seconds > 0.0).then(|| format!("{:.2} h of audio, ", split.seconds / 3600.0));
        let audio = audio.unwrap_or_default();
        console.say(format_args!(
            "{}: {} has {rows} rows, {audio}{bytes} in {} files",
            flags.output, split.name, split.files
        ));
    }
    Ok(Outcome { some_failed: false, summary: json!(splits) })
}
