//! What a report says, found by queries over a job's tables. Each gives a bounded number of rows.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::{DataType, Float64Type, Schema};
use datafusion::prelude::SessionContext;
use itertools::{Itertools, izip};

use super::chart::{Bins, Histogram};
use crate::error::Result;
use crate::jobs::{self, Definition, Log};
use crate::sources::reference::AudioRef;

const CLIPS: usize = 12;
const LISTED: usize = 12;

/// The histograms, each as a column of the view `clips`, a title and a unit.
const CHARTS: [(&str, &str, &str); 4] = [
    ("seconds", "Duration", "seconds"),
    ("confidence", "Confidence", "mean log probability"),
    ("rate", "Speaking rate", "characters a second"),
    ("wer", "Word error rate", "per clip"),
];

/// SQL for an error message without the file name that it begins with.
const CAUSE: &str = r"regexp_replace(error, '^.*?\.\w{1,5}(: .*?\.\w{1,5}|: row \d+)?: ', '')";

pub struct Facts {
    pub name: String,
    pub job: Arc<Definition>,
    /// The recordings, grouped by status: `ok`, `empty` and `failed`.
    pub statuses: Vec<Group>,
    /// The count and the length of the job's rows.
    pub kept: Group,
    pub histograms: Vec<Histogram>,
    pub languages: Vec<Group>,
    /// Why recordings failed, and why they are empty.
    pub failures: Vec<Group>,
    pub empties: Vec<Group>,
    /// The worst clips. It is empty unless the rows have a confidence or an error rate.
    pub worst: Vec<ExampleClip>,
    pub typical: Vec<ExampleClip>,
}

#[derive(Default)]
pub struct Group {
    pub name: String,
    pub count: u64,
    pub seconds: f64,
    /// The key of one member of the group.
    pub example: String,
}

pub struct ExampleClip {
    pub key: String,
    pub text: Option<String>,
    pub language: Option<String>,
    pub audio: Option<AudioRef>,
    pub seconds: Option<f64>,
    pub confidence: Option<f64>,
    pub rate: Option<f64>,
    pub wer: Option<f64>,
}

pub async fn gather(folder: &str, context: &SessionContext) -> Result<Facts> {
    let (log, job) = Log::open_job(folder)?;
    let name = log.folder.canonical()?.name();
    drop(log);
    jobs::register_output(context, folder)?;
    context.sql(&clips_view(&job.schema.0)).await?;

    let mut histograms = Vec::new();
    for chart in CHARTS {
        histograms.extend(histogram(context, chart).await?);
    }
    let causes = |status| {
        let from = format!("(SELECT *, {CAUSE} AS cause FROM status WHERE status = '{status}')");
        groups(context, "min(cause)", from, r"regexp_replace(cause, '[0-9]+', '0', 'g')")
    };
    let badness = "coalesce(wer, -confidence)";
    // The middle half, in an order that favours no shard.
    let middle = format!(
        "{badness} IS NULL OR {badness} BETWEEN (SELECT approx_percentile_cont({badness}, 0.25) FROM clips)
         AND (SELECT approx_percentile_cont({badness}, 0.75) FROM clips) ORDER BY md5(key)"
    );
    let spoken = "(SELECT * FROM clips WHERE language IS NOT NULL)";
    let all = "(SELECT *, 'kept' AS everything FROM clips)";
    let mut kept = groups(context, "everything", all.into(), "everything").await?;
    Ok(Facts {
        statuses: groups(context, "status", "status".into(), "status").await?,
        kept: kept.pop().unwrap_or_default(),
        languages: groups(context, "language", spoken.into(), "language").await?,
        failures: causes("failed").await?,
        empties: causes("empty").await?,
        worst: clips(context, &format!("{badness} IS NOT NULL ORDER BY {badness} DESC, key"))
            .await?,
        typical: clips(context, &middle).await?,
        histograms,
        name,
        job,
    })
}

/// The view `clips`: the rows under the same names whatever the recipe, with NULL for what they lack.
fn clips_view(schema: &Schema) -> String {
    let find = |names: &[&'static str], fits: fn(&DataType) -> bool| {
        let is_there =
            |name: &&str| schema.field_with_name(name).is_ok_and(|field| fits(field.data_type()));
        names.iter().copied().find(is_there)
    };
    let text = |names| find(names, DataType::is_string).unwrap_or("NULL");
    let number = |name| find(&[name], DataType::is_numeric);
    let audio = find(&["audio"], AudioRef::is_type);
    let seconds = match (number("tstart").and(number("tend")), number("seconds"), audio) {
        (Some(_), ..) => "tend - tstart",
        (_, Some(seconds), _) => seconds,
        (.., Some(_)) => "coalesce(audio['tend'] - audio['tstart'], duration(audio))",
        _ => "NULL",
    };
    let [key, text, language] =
        [&["key", "src_key"][..], &["text", "txt"], &["language"]].map(text);
    let [audio, confidence, wer] =
        [audio, number("avg_logprob"), number("wer")].map(|name| name.unwrap_or("NULL"));
    format!(
        "CREATE VIEW clips AS
         SELECT *, length(text) / nullif(seconds, 0) AS rate
         FROM (SELECT {key}::TEXT AS key, {text}::TEXT AS text, {language}::TEXT AS language, {audio} AS audio,
                      ({seconds})::DOUBLE AS seconds, {confidence}::DOUBLE AS confidence, {wer}::DOUBLE AS wer
               FROM output)"
    )
}

async fn histogram(
    context: &SessionContext,
    (column, title, unit): (&str, &'static str, &'static str),
) -> Result<Option<Histogram>> {
    let from = format!("FROM clips WHERE abs({column}) < 1e12");
    // The farthest few would squeeze all others into one bar.
    let [low, median, high] =
        [0.002, 0.5, 0.998].map(|share| format!("approx_percentile_cont({column}, {share})"));
    let range =
        rows(context, &format!("SELECT {low} AS a, {median} AS b, {high} AS c {from}")).await?;
    let range: Vec<_> = (0..3).map(|at| numbers(&range, at)).flatten_ok().try_collect()?;
    let [Some(low), Some(median), Some(high)] = range[..] else { return Ok(None) };

    let bins @ Bins { first, count, width } = Bins::covering(low, high);
    let bin = format!("greatest(0, least({count} - 1, floor({column} / {width:e}) - ({first})))");
    let found =
        rows(context, &format!("SELECT {bin} AS bin, count(*) {from} GROUP BY bin")).await?;
    let mut counts = vec![0; count];
    for (bin, count) in numbers(&found, 0)?.into_iter().zip(numbers(&found, 1)?) {
        counts[bin.unwrap_or(0.0) as usize] = count.unwrap_or(0.0) as u64;
    }
    Ok(Some(Histogram { title, unit, median, bins, counts }))
}

/// The largest groups of the rows `from` some table.
async fn groups(
    context: &SessionContext,
    name: &str,
    from: String,
    by: &str,
) -> Result<Vec<Group>> {
    let query = format!(
        "SELECT {name} AS name, count(*) AS count, sum(seconds), min(key) FROM {from}
         GROUP BY {by} ORDER BY count DESC, name LIMIT {LISTED}"
    );
    let found = rows(context, &query).await?;
    let all = izip!(texts(&found, 0)?, numbers(&found, 1)?, numbers(&found, 2)?, texts(&found, 3)?);
    let groups = all.map(|(name, count, seconds, example)| Group {
        name: name.unwrap_or_default(),
        count: count.unwrap_or(0.0) as u64,
        seconds: seconds.unwrap_or(0.0),
        example: example.unwrap_or_default(),
    });
    Ok(groups.collect())
}

/// The first clips that `choice`, a condition and an order, leaves.
async fn clips(context: &SessionContext, choice: &str) -> Result<Vec<ExampleClip>> {
    let columns = "key, text, language, audio, seconds, confidence, rate, wer";
    let found =
        rows(context, &format!("SELECT {columns} FROM clips WHERE {choice} LIMIT {CLIPS}")).await?;
    let audio = match found.column(3) {
        column if column.data_type().is_null() => vec![None; found.num_rows()],
        column => AudioRef::from_array(column)?,
    };
    let (text, number) = (|at| texts(&found, at), |at| numbers(&found, at));
    let all =
        izip!(text(0)?, text(1)?, text(2)?, audio, number(4)?, number(5)?, number(6)?, number(7)?);
    let clips =
        all.map(|(key, text, language, audio, seconds, confidence, rate, wer)| ExampleClip {
            key: key.unwrap_or_default(),
            text,
            language,
            audio,
            seconds,
            confidence,
            rate,
            wer,
        });
    Ok(clips.filter(|clip| clip.text.is_some() || clip.audio.is_some()).collect())
}

async fn rows(context: &SessionContext, query: &str) -> Result<RecordBatch> {
    let stream = context.sql(query).await?.execute_stream().await?;
    let schema = stream.schema();
    Ok(concat_batches(&schema, &datafusion::physical_plan::common::collect(stream).await?)?)
}

fn numbers(rows: &RecordBatch, column: usize) -> Result<Vec<Option<f64>>> {
    Ok(cast(rows.column(column), &DataType::Float64)?
        .as_primitive::<Float64Type>()
        .iter()
        .collect())
}

fn texts(rows: &RecordBatch, column: usize) -> Result<Vec<Option<String>>> {
    let texts = cast(rows.column(column), &DataType::Utf8)?;
    Ok(texts.as_string::<i32>().iter().map(|text| text.map(String::from)).collect())
}
