//! `earrow transcribe` and `earrow run`.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use clap::ValueEnum;
use datafusion::prelude::SQLOptions;
use indicatif::{HumanCount, HumanDuration};
use itertools::Itertools;
use serde_json::json;

use super::console::Console;
use super::flags::{self, Machine, Run, Transcribe, Vad};
use super::print::{print, table, to_stdout};
use super::signals::Signals;
use super::{Host, Outcome};
use crate::error::{About, Error, Result};
use crate::jobs::{self, Job, Parameter, Progress, Recipe, Summary, Tally};
use crate::session::Session;
use crate::storage::Location;

const REDRAW_EVERY: Duration = Duration::from_millis(250);

pub async fn transcribe(flags: Transcribe, host: &Host) -> Result<Outcome> {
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
        ("window", decoding.window),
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
    let job = job(recipe, parameters, flags.inputs, flags.output, &flags.job, &flags.machine)?;
    execute(job, &flags.job, &flags.machine, host).await
}

pub async fn run(flags: Run, host: &Host) -> Result<Outcome> {
    let Run { parameters, inputs, machine, .. } = flags;
    match (flags.recipe.as_deref().map(Recipe::load).transpose()?, flags.output) {
        (None, _) => to_stdout(&Recipe::built_in()?.iter().map(describe).join("\n"))?,
        (Some(recipe), _) if flags.show => to_stdout(&recipe.sql)?,
        (Some(recipe), _) if flags.list => to_stdout(&describe(&recipe))?,
        (Some(recipe), Some(output)) => {
            let job = job(recipe, parameters, inputs, output, &flags.job, &machine)?;
            return execute(job, &flags.job, &machine, host).await;
        }
        (Some(recipe), None) => {
            let session = host.session(&machine)?;
            let (engine, settings) = (session.engine(), session.settings());
            let corpus = engine.corpus(&inputs, flags.job.layout.as_deref())?;
            let rows = jobs::preview(recipe, &parameters, &corpus, engine, settings).await?;
            print(rows.execute_stream().await?, flags.format).await?;
        }
    }
    Ok(Outcome::default())
}

fn job(
    recipe: Recipe,
    parameters: Vec<(String, String)>,
    inputs: Vec<String>,
    output: String,
    flags: &flags::Job,
    machine: &Machine,
) -> Result<Job> {
    let flags::Job { limit, retry_failed, overwrite, commit_every, .. } = *flags;
    let (mut partition_by, layout) = (flags.partition_by.clone(), flags.layout.clone());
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
        commit_every,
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

async fn execute(job: Job, flags: &flags::Job, machine: &Machine, host: &Host) -> Result<Outcome> {
    let (session, progress) = (host.session(machine)?, Arc::<Progress>::default());
    let (output, console, watched) = (&job.output, &host.console, Arc::clone(&progress));
    let signals = host.listen_for_signals(move || watched.tally().is_some())?;
    let run = async {
        #[cfg(feature = "cluster")]
        if let Some(address) = &flags.cluster {
            let cluster = crate::cluster::Client::new(address, host.stop.clone())?;
            return crate::cluster::run(&job, &cluster, &progress).await;
        }
        job.run(flags.share()?, session.engine(), &progress, &host.stop).await
    };
    let summary = tokio::select! {
        summary = run => summary?,
        never = watch(&progress, console) => match never {},
    };
    let Summary { ok, empty, failed, rows, this_run } = summary;
    let summary = json!({ "ok": ok, "empty": empty, "failed": failed, "rows": rows, "new": this_run.done.recordings });
    let [ok, empty, failures, rows] = [ok, empty, failed, rows].map(HumanCount);
    console.say(match this_run.done.recordings {
        new if host.stop.is_cancelled() => {
            format!(
                "stopped, with {} more recordings committed; the same command carries on",
                HumanCount(new)
            )
        }
        0 => "nothing new to do".into(),
        _ => format!("done: {}, in {:.1} s", pace(&this_run), this_run.elapsed().as_secs_f64()),
    });
    console.say(format_args!(
        "{output} has {rows} rows; recordings: {ok} ok, {empty} empty, {failures} failed"
    ));
    if host.stop.is_cancelled() {
        signals.iter().for_each(Signals::obey);
        return Err(Error::interrupted());
    }
    if let Some(query) = &job.recipe.closing {
        let result = closing_table(&session, output, query).await;
        console.show(result.about("the job is done, but its recipe's `then:` query failed")?)?;
    }
    if failed > 0 {
        let folder = output.replace('\'', "''");
        console.say(format_args!(
            "for the reasons: SELECT key, error FROM read_status('{folder}') WHERE status = 'failed'"
        ));
    }
    Ok(Outcome { some_failed: failed > 0, summary })
}

async fn closing_table(session: &Session, folder: &str, query: &str) -> Result<String> {
    session.context().register_table("output", jobs::dataset(folder)?)?;
    session.context().register_table("status", jobs::status(folder)?)?;
    let only_queries = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false);
    let rows = session.context().sql_with_options(query, only_queries).await?;
    let schema = Arc::clone(rows.schema().inner());
    table(&schema, &rows.collect().await?, usize::MAX)
}

async fn watch(progress: &Progress, console: &Console) -> std::convert::Infallible {
    loop {
        tokio::time::sleep(REDRAW_EVERY).await;
        let Some(tally) = progress.tally() else { continue };
        let left = tally.time_left().map(|left| format!(", {} left", HumanDuration(left)));
        console.progress(pace(&tally) + &left.unwrap_or_default());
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
        HumanCount(tally.done.recordings),
        seconds / tally.elapsed().as_secs_f64()
    )
}
