//! Choosing the clips that a report lets one listen to.

use std::collections::HashSet;

use arrow::array::{Array, AsArray, RecordBatch};
use datafusion::prelude::SessionContext;

use super::query::{numbers, rows, texts};
use super::tradeoff::DECIDED_BY_CONFIDENCE;
use crate::error::Result;
use crate::query::Word;
use crate::sources::reference::AudioRef;

/// The most typical clips. Any further room goes to those that need a look.
const TYPICAL: usize = 12;

/// Some clips, and what they are examples of.
pub struct Examples {
    pub title: &'static str,
    pub which: &'static str,
    pub clips: Vec<ExampleClip>,
}

pub struct ExampleClip {
    pub audio: Option<AudioRef>,
    pub key: String,
    pub shard: Option<String>,
    pub times: [Option<f64>; 2],
    pub text: Option<String>,
    /// The corpus's own text, if `text` is what a model heard instead.
    pub given: Option<String>,
    pub words: Vec<Word>,
    pub language: Option<String>,
    pub keep: bool,
    pub reason: Option<String>,
    pub seconds: Option<f64>,
    pub confidence: Option<f64>,
    pub rate: Option<f64>,
    pub wer: Option<f64>,
}

/// Up to `most` examples from the view `clips`, the most doubtful first. Those that are corrected need no second look.
pub async fn choose(
    context: &SessionContext,
    has_threshold: bool,
    most: usize,
) -> Result<Vec<Examples>> {
    let badness = "coalesce(wer, -coalesce(confidence, logprob))";
    let quantile = |share| {
        format!("(SELECT approx_percentile_cont({badness}, {share}) FROM clips WHERE keep)")
    };
    let has = async |condition: &str| {
        let found = rows(context, &format!("SELECT 1 FROM clips WHERE {condition} LIMIT 1")).await;
        found.map(|found| found.num_rows() > 0)
    };
    let dropped = format!("NOT keep AND {DECIDED_BY_CONFIDENCE} ORDER BY confidence");
    let worst = format!("{badness} IS NOT NULL ORDER BY {badness} DESC, key");
    let mut choices = if has_threshold {
        vec![
            ("Most doubtful", "Words in doubt are marked.", format!("{dropped}, key")),
            (
                "Kept, but only just",
                "A higher threshold would drop these next.",
                "keep ORDER BY confidence, key".into(),
            ),
            (
                "Dropped, but only just",
                "A lower threshold would keep these next.",
                format!("{dropped} DESC, key"),
            ),
        ]
    } else if has("wer IS NOT NULL").await? {
        vec![("Worst clips", "Those with the most errors.", worst)]
    } else {
        vec![("Worst clips", "Those that the model was least sure of.", worst)]
    };
    let faulty = "reason IN ('empty_text', 'silent', 'clipped')";
    if has(faulty).await? {
        let in_turn = "ORDER BY row_number() OVER (PARTITION BY reason ORDER BY key), reason";
        choices.push(("Other faults", "Some of each kind.", format!("{faulty} {in_turn}")));
    }
    let typical = TYPICAL.min(most / (choices.len() + 1));
    let mut limits = vec![(most - typical).div_ceil(choices.len()); choices.len()];
    limits.push(typical);
    // The middle half, in an order that favours no shard.
    let (low, high) = (quantile(0.25), quantile(0.75));
    let middle = format!(
        "keep AND ({badness} IS NULL OR {badness} BETWEEN {low} AND {high}) ORDER BY md5(key)"
    );
    choices.push(("Typical clips", "A sample from the middle of the range.", middle));

    let (mut chosen, mut shown) = (Vec::new(), HashSet::new());
    for ((title, which, choice), limit) in choices.into_iter().zip(limits) {
        let columns = "audio, words, key, shard, text, given, language, reason, \
                       tstart, tend, keep, seconds, coalesce(confidence, logprob), rate, wer";
        let query = format!(
            "SELECT {columns} FROM clips WHERE NOT corrected AND {choice} LIMIT {}",
            limit + shown.len()
        );
        let room = limit.min(most - shown.len());
        let is_new = |clip: &ExampleClip| {
            shown.insert((clip.shard.clone(), clip.key.clone(), clip.audio.clone()))
        };
        let clips =
            clips(&rows(context, &query).await?)?.into_iter().filter(is_new).take(room).collect();
        chosen.push(Examples { title, which, clips });
    }
    Ok(chosen)
}

fn clips(found: &RecordBatch) -> Result<Vec<ExampleClip>> {
    let audio = match found.column(0) {
        column if column.data_type().is_null() => vec![None; found.num_rows()],
        column => AudioRef::from_array(column)?,
    };
    let texts = (2..8).map(|at| texts(found, at)).collect::<Result<Vec<_>>>()?;
    let numbers = (8..15).map(|at| numbers(found, at)).collect::<Result<Vec<_>>>()?;
    let clip = |(row, audio)| {
        // A column `words` of another shape is none of the report's business.
        let lists = found.column(1).as_list_opt::<i32>().filter(|lists| lists.is_valid(row));
        let words = lists
            .and_then(|lists| Word::list("report", &lists.value(row)).ok())
            .unwrap_or_default();
        let [key, shard, text, given, language, reason] =
            std::array::from_fn(|at| texts[at][row].clone());
        let [tstart, tend, keep, seconds, confidence, rate, wer] =
            std::array::from_fn(|at| numbers[at][row]);
        let (key, times, keep) = (key.unwrap_or_default(), [tstart, tend], keep != Some(0.0));
        ExampleClip {
            audio,
            key,
            shard,
            times,
            text,
            given,
            words,
            language,
            keep,
            reason,
            seconds,
            confidence,
            rate,
            wer,
        }
    };
    let clips = audio.into_iter().enumerate().map(clip);
    Ok(clips.filter(|clip| clip.text.is_some() || clip.audio.is_some()).collect())
}
