//! The clips that a report lets one listen to.

use arrow::array::{Array, AsArray, RecordBatch};
use datafusion::prelude::SessionContext;
use itertools::{Itertools, izip};
use maud::{Markup, html};

use super::query::{numbers, rows, texts};
use super::text::shorten;
use super::tradeoff::DECIDED_BY_CONFIDENCE;
use crate::error::Result;
use crate::query::Word;
use crate::sources::reference::AudioRef;

/// The most clips on a page, which keeps it under 7 MB.
const CLIPS: usize = 24;
/// A word with a lower probability is marked.
const DOUBTFUL: f64 = 0.8;

/// Some clips, and what they are examples of.
pub struct Examples {
    title: &'static str,
    which: &'static str,
    pub clips: Vec<ExampleClip>,
}

pub struct ExampleClip {
    pub audio: Option<AudioRef>,
    key: String,
    text: Option<String>,
    words: Vec<Word>,
    language: Option<String>,
    seconds: Option<f64>,
    confidence: Option<f64>,
    rate: Option<f64>,
    wer: Option<f64>,
}

/// Examples from the view `clips`: from both sides of the threshold if the job has one, and else the worst.
pub async fn choose(context: &SessionContext, has_threshold: bool) -> Result<Vec<Examples>> {
    let badness = "coalesce(wer, -coalesce(confidence, logprob))";
    let quantile = |share| {
        format!("(SELECT approx_percentile_cont({badness}, {share}) FROM clips WHERE keep)")
    };
    // The middle half, in an order that favours no shard.
    let middle = format!(
        "keep AND ({badness} IS NULL OR {badness} BETWEEN {} AND {}) ORDER BY md5(key)",
        quantile(0.25),
        quantile(0.75)
    );
    let has_wer =
        rows(context, "SELECT 1 FROM clips WHERE wer IS NOT NULL LIMIT 1").await?.num_rows() > 0;
    let mut choices = match has_threshold {
        true => vec![
            (
                "Kept, but only just",
                "Words in doubt are marked.",
                "keep ORDER BY confidence, key".into(),
            ),
            (
                "Dropped, but only just",
                "A lower threshold would keep these next.",
                format!("NOT keep AND {DECIDED_BY_CONFIDENCE} ORDER BY confidence DESC, key"),
            ),
        ],
        false => vec![(
            "Worst clips",
            if has_wer {
                "Those with the most errors."
            } else {
                "Those that the model was least sure of."
            },
            format!("{badness} IS NOT NULL ORDER BY {badness} DESC, key"),
        )],
    };
    choices.push(("Typical clips", "A sample from the middle of the range.", middle));
    let (limit, mut chosen) = (CLIPS / choices.len(), Vec::new());
    for (title, which, choice) in choices {
        let columns =
            "key, text, language, audio, seconds, coalesce(confidence, logprob), rate, wer, words";
        let query = format!("SELECT {columns} FROM clips WHERE {choice} LIMIT {limit}");
        chosen.push(Examples { title, which, clips: clips(&rows(context, &query).await?)? });
    }
    Ok(chosen)
}

fn clips(found: &RecordBatch) -> Result<Vec<ExampleClip>> {
    let audio = match found.column(3) {
        column if column.data_type().is_null() => vec![None; found.num_rows()],
        column => AudioRef::from_array(column)?,
    };
    // A column `words` of another shape is none of the report's business.
    let words = (0..found.num_rows()).map(|row| {
        let lists = found.column(8).as_list_opt::<i32>().filter(|lists| lists.is_valid(row));
        lists.and_then(|lists| Word::list("report", &lists.value(row)).ok()).unwrap_or_default()
    });
    let (text, number) = (|at| texts(found, at), |at| numbers(found, at));
    let all = izip!(
        text(0)?,
        text(1)?,
        text(2)?,
        audio,
        number(4)?,
        number(5)?,
        number(6)?,
        number(7)?,
        words
    );
    let clips = all.map(|(key, text, language, audio, seconds, confidence, rate, wer, words)| {
        let key = key.unwrap_or_default();
        ExampleClip { audio, key, text, words, language, seconds, confidence, rate, wer }
    });
    Ok(clips.filter(|clip| clip.text.is_some() || clip.audio.is_some()).collect())
}

/// The section for `examples`, with one of the `players` for each clip.
pub fn section(Examples { title, which, clips }: &Examples, players: &[Markup]) -> Markup {
    html! {
        @if !clips.is_empty() {
            section.clips {
                h2 { (title) small { (which) } }
                @for (clip, player) in clips.iter().zip(players) {
                    article {
                        (player)
                        div {
                            @match clip.text.as_deref() {
                                Some("") => p.none { "no text" },
                                Some(text) => p dir="auto" { (marked(&shorten(text, 1000), &clip.words)) },
                                None => {},
                            }
                            small { (details(clip)) }
                        }
                    }
                }
            }
        }
    }
}

/// `text`, with those of its `words` marked that are in doubt.
fn marked(mut text: &str, words: &[Word]) -> Markup {
    let mut pieces = Vec::new();
    for word in words {
        let own = word.text.as_deref().unwrap_or_default();
        let Some((before, after)) = text.split_once(own) else { break };
        pieces.push((before, own, word.probability.filter(|&chance| chance < DOUBTFUL)));
        text = after;
    }
    html! {
        @for (before, word, doubt) in pieces {
            (before)
            @match doubt {
                Some(chance) => mark title=(format!("probability {chance:.2}")) { (word) },
                None => (word),
            }
        }
        (text)
    }
}

fn details(clip: &ExampleClip) -> String {
    let details = [
        Some(shorten(&clip.key, 200)),
        clip.language.as_deref().map(|language| shorten(language, 40)),
        clip.seconds.map(|seconds| format!("{seconds:.1} s")),
        clip.wer.map(|wer| format!("WER {:.0}%", 100.0 * wer)),
        clip.confidence.map(|confidence| format!("confidence {confidence:.3}").replace('-', "−")),
        clip.rate.map(|rate| format!("{rate:.1} characters a second")),
    ];
    details.into_iter().flatten().join(" · ")
}
