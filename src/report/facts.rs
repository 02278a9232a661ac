//! What a report says, found by queries over a job's tables. Each gives a bounded number of rows.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use datafusion::prelude::SessionContext;
use itertools::{Itertools, izip};

use super::chart::{Bins, Histogram};
use super::examples::{self, Examples};
use super::query::{numbers, rows, texts};
use super::tradeoff::Tradeoff;
use crate::error::Result;
use crate::jobs::{self, CORRECTED, Definition, Log};
use crate::sources::reference::AudioRef;
use crate::storage::Location;

const LISTED: usize = 12;

/// The histograms, each as a column of the view `clips`, a title and a unit.
const CHARTS: [(&str, &str, &str); 5] = [
    ("seconds", "Duration", "seconds"),
    ("confidence", "Confidence", "share of words likely right"),
    ("logprob", "Confidence", "mean log probability"),
    ("rate", "Speaking rate", "characters a second"),
    ("wer", "Word error rate", "per clip"),
];

/// SQL for an error message without the file name that it begins with.
const CAUSE: &str = r"regexp_replace(error, '^.*?\.\w{1,5}(: .*?\.\w{1,5}|: row \d+)?: ', '')";

/// What a report is about.
pub struct Subject {
    /// The folder of the job that it is made from.
    pub job: String,
    /// The input, if that job is only a passing audit of it.
    pub corpus: Option<String>,
    /// The most clips to show.
    pub clips: usize,
}

/// What a job's rows are, which decides what the page calls them.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Labels, or anything else that is meant to be used.
    Dataset,
    /// All clips of a corpus, with their faults.
    Audit,
    /// All clips of a corpus, with a model's errors.
    Scores,
    /// Only the faulty clips of a corpus.
    Faults,
}

pub struct Facts {
    pub purpose: Purpose,
    /// If the rows can be corrected: a name for them as they are now, under which a browser keeps edits.
    pub review: Option<String>,
    pub name: String,
    pub job: Arc<Definition>,
    /// The recordings, grouped by status: `ok`, `empty` and `failed`.
    pub statuses: Vec<Group>,
    /// The count and the length of the job's rows, but for those whose `keep` is false.
    pub kept: Group,
    /// The rows whose `keep` is false: the largest groups by reason, and the length of all.
    pub dropped: Vec<Group>,
    pub dropped_seconds: f64,
    pub tradeoff: Option<Tradeoff>,
    pub histograms: Vec<Histogram>,
    /// The largest languages and speakers of the kept rows, and the number of all their speakers.
    pub languages: Vec<Group>,
    pub speakers: Vec<Group>,
    pub speaker_count: u64,
    /// Why recordings failed, and why they are empty.
    pub failures: Vec<Group>,
    pub empties: Vec<Group>,
    pub examples: Vec<Examples>,
}

#[derive(Default)]
pub struct Group {
    pub name: String,
    pub count: u64,
    pub seconds: f64,
    /// The key of one member of the group.
    pub example: String,
}

pub async fn gather(subject: &Subject, context: &SessionContext) -> Result<Facts> {
    let (mut log, job) = Log::open_job(&subject.job)?;
    let name = match &subject.corpus {
        Some(input) => Location::parse(input)?.canonical_if_there()?.name(),
        None => log.folder.canonical()?.name(),
    };
    jobs::register_log(context, &mut log, &job)?;
    let has = |name| job.schema.0.index_of(name).is_ok();
    let purpose = match job.recipe.as_deref() {
        Some("disagreements" | "suspects" | "duplicates") => Purpose::Faults,
        _ if has("given_text") && has("keep") => Purpose::Audit,
        _ if has("given_text") => Purpose::Scores,
        _ => Purpose::Dataset,
    };
    let can_be_corrected =
        purpose == Purpose::Dataset && ["shard", "src_key", "key"].into_iter().all(has);
    let review =
        can_be_corrected.then(|| format!("earrow {} {}", job.id, log.history.changes.len()));
    drop(log);
    let rows_now = context.table("output").await?;
    context.sql(&clips_view(rows_now.schema().as_arrow(), has("keep"))).await?;

    let mut histograms = Vec::new();
    for chart in CHARTS {
        histograms.extend(histogram(context, chart).await?);
    }
    let causes = |status| {
        let from = format!("(SELECT *, {CAUSE} AS cause FROM status WHERE status = '{status}')");
        groups(context, "min(cause)", from, r"regexp_replace(cause, '[0-9]+', '0', 'g')")
    };
    let kept = |column| {
        let from = format!(
            "(SELECT *, 'kept' AS everything FROM clips WHERE keep) WHERE {column} IS NOT NULL"
        );
        groups(context, column, from, column)
    };
    let dropped =
        "(SELECT *, coalesce(reason, 'no reason given') AS why FROM clips WHERE NOT keep)";
    let totals = "SELECT count(DISTINCT speaker) FILTER (WHERE keep), sum(seconds) FILTER (WHERE NOT keep) FROM clips";
    let totals = rows(context, totals).await?;
    let threshold = job.parameters.get("min_confidence").and_then(serde_json::Value::as_f64);
    let tradeoff = Tradeoff::find(context, threshold).await?;
    Ok(Facts {
        statuses: groups(context, "status", "status".into(), "status").await?,
        kept: kept("everything").await?.pop().unwrap_or_default(),
        dropped: groups(context, "why", dropped.into(), "why").await?,
        dropped_seconds: numbers(&totals, 1)?[0].unwrap_or(0.0),
        languages: kept("language").await?,
        speakers: kept("speaker").await?,
        speaker_count: numbers(&totals, 0)?[0].unwrap_or(0.0) as u64,
        failures: causes("failed").await?,
        empties: causes("empty").await?,
        examples: examples::choose(context, tradeoff.is_some(), subject.clips).await?,
        purpose,
        review,
        tradeoff,
        histograms,
        name,
        job,
    })
}

/// The view `clips`: the rows under the same names whatever the recipe, with NULL for what they lack.
fn clips_view(schema: &Schema, has_own_keep: bool) -> String {
    let find = |names: &[&'static str], fits: fn(&DataType) -> bool| {
        let is_there =
            |name: &&str| schema.field_with_name(name).is_ok_and(|field| fits(field.data_type()));
        names.iter().copied().find(is_there)
    };
    let text = |names: &[&'static str]| find(names, DataType::is_string).unwrap_or("NULL");
    let number = |name| find(&[name], DataType::is_numeric);
    let audio = find(&["audio"], AudioRef::is_type);
    let seconds = match (number("tstart").and(number("tend")), number("seconds"), audio) {
        (Some(_), ..) => "tend - tstart",
        (_, Some(seconds), _) => seconds,
        (.., Some(_)) => "coalesce(audio['tend'] - audio['tstart'], duration(audio))",
        _ => "NULL",
    };
    let keep = find(&["keep"], |kind| *kind == DataType::Boolean);
    // A corpus may have a `confidence` of its own, on any scale.
    let confidence = number("confidence").filter(|_| has_own_keep);
    let logprob = number("avg_logprob").filter(|_| confidence.is_none());
    let words = find(&["words"], DataType::is_list);
    let word_count = words.map_or("1", |_| "cardinality(words)");
    let corrected = find(&[CORRECTED], |kind| *kind == DataType::Boolean).unwrap_or("NULL");
    let texts = ["shard", "split", "duplicate_of", "duplicate_split"]
        .map(|name| format!("{}::TEXT AS {name}", text(&[name])));
    let numbers = [
        ("tstart", "DOUBLE"),
        ("tend", "DOUBLE"),
        ("clipping", "DOUBLE"),
        ("sample_rate", "BIGINT"),
    ];
    let numbers =
        numbers.map(|(name, kind)| format!("{}::{kind} AS {name}", number(name).unwrap_or("NULL")));
    let (given, others) = (text(&["given_text"]), [texts, numbers].concat().join(", "));
    let [key, text, language, speaker, reason] =
        [&["key", "src_key"][..], &["text", "txt"], &["language"], &["speaker"], &["reason"]]
            .map(text);
    let [audio, keep, confidence, logprob, wer, words] =
        [audio, keep, confidence, logprob, number("wer"), words].map(|name| name.unwrap_or("NULL"));
    format!(
        "CREATE VIEW clips AS
         SELECT *, length(text) / nullif(seconds, 0) AS rate
         FROM (SELECT {key}::TEXT AS key, {text}::TEXT AS text, {language}::TEXT AS language, {audio} AS audio,
                      {speaker}::TEXT AS speaker, ({seconds})::DOUBLE AS seconds, {wer}::DOUBLE AS wer,
                      {confidence}::DOUBLE AS confidence, {logprob}::DOUBLE AS logprob,
                      coalesce({keep}::BOOLEAN, true) AS keep, {reason}::TEXT AS reason,
                      {words} AS words, {word_count}::DOUBLE AS word_count, {given}::TEXT AS given,
                      coalesce({corrected}::BOOLEAN, false) AS corrected, {others}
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
