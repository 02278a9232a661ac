//! `earrow transcribe` and `earrow run`.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use clap::ValueEnum;
use datafusion::prelude::SQLOptions;
use indicatif::{HumanCount, HumanDuration};

use super::console::Console;
use super::flags::{self, Format, Machine, Run, Transcribe, Vad};
use super::print::{print, to_stdout};
use super::{DONE, SOME_FAILED};
use crate::dataset::{self, Job, Parameter, Progress, Recipe, Summary, Tally};
use crate::error::{About, Error, Result};
use crate::session::Session;
use crate::sources::store::Location;

const REDRAW_EVERY: Duration = Duration::from_millis(250);
/// Where a line cannot be redrawn, as in a log file.
const REPORT_EVERY: Duration = Duration::from_secs(30);

pub async fn transcribe(flags: Transcribe, console: &Console) -> Result<u8> {
    let recipe = Recipe::load(match flags.vad {
        Vad::Silero => "transcribe",
        Vad::Shards => "transcribe_shards",
        Vad::None => "transcribe_clips",
    })?;
    // The job keeps this, and may be resumed from another working directory.
    let derived_dir = flags
        .derived_dir
        .map(|folder| Ok::<_, Error>(Location::parse(&folder)?.canonical()?.uri()))
        .transpose()?;
    let (decoding, off) = (flags.decoding, |is_off: bool| is_off.then(|| "false".into()));
    let parameters = [
        ("model", flags.model),
        ("language", decoding.language),
        ("language_column", decoding.language_column),
        ("task", decoding.task),
        ("timestamps", decoding.timestamps),
        ("beam_size", decoding.beam_size.map(|size| size.to_string())),
        ("prompt", decoding.prompt),
        ("fallback", off(decoding.no_fallback)),
        ("seed", decoding.seed.map(|seed| seed.to_string())),
        ("speech_check", off(decoding.no_speech_check)),
        ("derived_dir", derived_dir),
        ("max_seconds", flags.max_seconds),
        ("min_seconds", flags.min_seconds),
        ("max_gap", flags.max_gap),
    ];
    let parameters: Vec<(String, String)> =
        parameters.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect();
    if let Some((name, _)) = parameters
        .iter()
        .find(|(name, _)| recipe.parameters.iter().all(|known| known.name != *name))
    {
        let vad = flags.vad.to_possible_value().unwrap_or_default();
        return Err(Error::invalid(format!(
            "--{} does not apply with --vad {}",
            name.replace('_', "-"),
            vad.get_name()
        )));
    }
    execute(
        job(recipe, parameters, flags.inputs, flags.output, flags.job, &flags.machine)?,
        &flags.machine,
        console,
    )
    .await
}

pub async fn run(flags: Run, console: &Console) -> Result<u8> {
    match (flags.recipe.as_deref().map(Recipe::load).transpose()?, flags.output) {
        (Some(recipe), _) if flags.show => to_stdout(&recipe.sql).map(|()| DONE),
        (Some(recipe), Some(output)) if !flags.list => {
            execute(
                job(recipe, flags.parameters, flags.inputs, output, flags.job, &flags.machine)?,
                &flags.machine,
                console,
            )
            .await
        }
        (Some(recipe), _) => to_stdout(&describe(&recipe)).map(|()| DONE),
        (None, _) => {
            to_stdout(&Recipe::built_in()?.iter().map(describe).collect::<Vec<_>>().join("\n"))
                .map(|()| DONE)
        }
    }
}

fn job(
    recipe: Recipe,
    parameters: Vec<(String, String)>,
    inputs: Vec<String>,
    output: String,
    flags: flags::Job,
    machine: &Machine,
) -> Result<Job> {
    let flags::Job { mut partition_by, layout, limit, retry_failed, overwrite } = flags;
    partition_by
        .iter_mut()
        .for_each(|columns| columns.retain(|column| !matches!(column.as_str(), "none" | "")));
    Ok(Job {
        recipe,
        parameters,
        inputs,
        layout,
        output,
        partition_by,
        settings: machine.settings()?,
        limit,
        overwrite,
        retry_failed,
    })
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

async fn execute(job: Job, machine: &Machine, console: &Console) -> Result<u8> {
    let (session, progress, output) = (machine.session()?, Arc::default(), job.output.clone());
    let closing = job.recipe.closing.clone();
    let summary = tokio::select! {
        summary = job.run(session.engine(), &progress) => summary?,
        never = watch(&progress, console) => match never {},
    };
    let Summary { ok, empty, failed, rows, this_run } = summary;
    let [ok, empty, failures, rows] = [ok, empty, failed, rows].map(HumanCount);
    console.say(match this_run.recordings {
        0 => "nothing new to do".into(),
        _ => format!("done: {}, in {:.1} s", pace(&this_run), this_run.elapsed().as_secs_f64()),
    });
    console.say(format_args!(
        "{output} has {rows} rows; recordings: {ok} ok, {empty} empty, {failures} failed"
    ));
    if let Some(query) = closing {
        show_closing(&session, &output, &query)
            .await
            .about("the job is done, but its recipe's `then:` query failed")?;
    }
    if failed == 0 {
        return Ok(DONE);
    }
    let folder = output.replace('\'', "''");
    console.say(format_args!(
        "for the reasons: SELECT key, error FROM read_status('{folder}') WHERE status = 'failed'"
    ));
    Ok(SOME_FAILED)
}

async fn show_closing(session: &Session, folder: &str, query: &str) -> Result<()> {
    session.context().register_table("output", dataset::dataset(folder, session.engine())?)?;
    session.context().register_table("status", dataset::status(folder, session.engine())?)?;
    let only_queries = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false);
    let rows = session.context().sql_with_options(query, only_queries).await?;
    print(rows.execute_stream().await?, Format::Table).await
}

async fn watch(progress: &Progress, console: &Console) -> std::convert::Infallible {
    let line = console.bar("{spinner} {wide_msg}");
    loop {
        tokio::time::sleep(if console.is_terminal() { REDRAW_EVERY } else { REPORT_EVERY }).await;
        let Some(tally) = progress.tally() else { continue };
        let left = tally.time_left().map(|left| format!(", {} left", HumanDuration(left)));
        let text = pace(&tally) + &left.unwrap_or_default();
        if console.is_terminal() {
            line.set_message(text);
            line.tick();
        } else {
            console.say(text);
        }
    }
}

fn pace(tally: &Tally) -> String {
    let seconds = tally.audio_seconds();
    let audio = if seconds < 3600.0 {
        format!("{:.1} min", seconds / 60.0)
    } else {
        format!("{:.2} h", seconds / 3600.0)
    };
    format!(
        "{} recordings, {audio} of audio, {:.1}× real time",
        HumanCount(tally.recordings),
        seconds / tally.elapsed().as_secs_f64()
    )
}
