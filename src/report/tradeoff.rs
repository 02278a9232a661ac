//! The hours that are kept and their expected error rate, as the threshold of confidence moves.

use datafusion::prelude::SessionContext;
use itertools::{Itertools, izip};
use maud::{Markup, html};

use super::chart::{HEIGHT, WIDTH};
use super::query::{numbers, rows};
use super::text::hours;
use crate::error::{Error, Result};

/// The condition for the rows of the view `clips` that nothing but their confidence speaks against.
pub const DECIDED_BY_CONFIDENCE: &str =
    "confidence IS NOT NULL AND (keep OR reason = 'low_confidence')";
/// The thresholds that are tried are the multiples of one over this.
const STEPS: f64 = 200.0;
const LISTED: [f64; 5] = [0.8, 0.9, 0.95, 0.98, 0.99];

pub struct Tradeoff {
    /// From the highest threshold down.
    points: Vec<Point>,
    /// What the job's own threshold keeps.
    own: Point,
}

/// What a threshold keeps.
#[derive(Clone, Copy, Default)]
struct Point {
    threshold: f64,
    seconds: f64,
    words: f64,
    wrong_words: f64,
}

impl Point {
    fn wer(&self) -> f64 {
        100.0 * self.wrong_words / self.words.max(1.0)
    }
}

impl Tradeoff {
    /// That of the view `clips`, if the job has a `threshold` and rows that it decides.
    pub async fn find(context: &SessionContext, threshold: Option<f64>) -> Result<Option<Self>> {
        let Some(threshold) = threshold else { return Ok(None) };
        let sums = async |step: String, condition: &str| {
            let query = format!(
                "SELECT {step} AS step, sum(seconds), sum(word_count), sum((1 - confidence) * word_count) FROM clips
                 WHERE confidence BETWEEN 0 AND 1 AND {condition} GROUP BY step ORDER BY step DESC"
            );
            let found = rows(context, &query).await?;
            let column =
                |at| numbers(&found, at).map(|all| all.into_iter().map(Option::unwrap_or_default));
            let points = izip!(column(0)?, column(1)?, column(2)?, column(3)?);
            Ok::<_, Error>(points.map(|(threshold, seconds, words, wrong_words)| Point {
                threshold,
                seconds,
                words,
                wrong_words,
            }))
        };
        let steps =
            sums(format!("floor(confidence * {STEPS}) / {STEPS}"), DECIDED_BY_CONFIDENCE).await?;
        let points = steps.scan(Point::default(), |sum, step| {
            *sum = Point {
                threshold: step.threshold,
                seconds: sum.seconds + step.seconds,
                words: sum.words + step.words,
                wrong_words: sum.wrong_words + step.wrong_words,
            };
            Some(*sum)
        });
        let own =
            Point { threshold, ..sums("0.0".into(), "keep").await?.next().unwrap_or_default() };
        Ok(Some(Self { points: points.collect(), own }).filter(|found| !found.points.is_empty()))
    }

    /// The curve, with the job's own threshold as a dot.
    pub fn chart(&self) -> Markup {
        let all = self.points[self.points.len() - 1];
        let (most_seconds, most_wer) = (all.seconds.max(1e-9), all.wer().max(0.1));
        let place = |point: &Point| {
            let (x, y) = (point.seconds / most_seconds, 1.0 - point.wer() / most_wer);
            (format!("{:.1}", WIDTH * x), format!("{:.1}", HEIGHT * y))
        };
        let line = self.points.iter().map(place).map(|(x, y)| format!("{x},{y}")).join(" ");
        let (x, y) = place(&self.own);
        html! {
            figure.chart #tradeoff {
                figcaption {
                    strong { "Expected error rate" }
                    small { "against the hours kept · the dot is this job" }
                }
                svg viewBox={ "-16 -16 " (WIDTH + 32.0) " " (HEIGHT + 36.0) } role="img" aria-label="Expected error rate against the hours kept" {
                    line.grid x2=(WIDTH) {}
                    text x="0" y="-5" { (format!("{most_wer:.1}%")) }
                    line y1=(HEIGHT) x2=(WIDTH) y2=(HEIGHT) {}
                    polyline points=(line) {}
                    circle cx=(x) cy=(y) r="4" {}
                    text x="0" y=(HEIGHT + 15.0) { "0" }
                    text x=(WIDTH) y=(HEIGHT + 15.0) text-anchor="end" { (hours(all.seconds)) }
                }
            }
        }
    }

    /// What a few round thresholds would keep, among them the job's own.
    pub fn table(&self) -> Markup {
        let at = |threshold: f64| {
            let kept = self.points.iter().rfind(|point| point.threshold >= threshold);
            Point { threshold, ..kept.copied().unwrap_or_default() }
        };
        let others = LISTED.into_iter().filter(|&listed| listed != self.own.threshold).map(at);
        let points = others.chain([self.own]).sorted_by(|a, b| a.threshold.total_cmp(&b.threshold));
        html! {
            div #thresholds {
                strong { "Other thresholds" }
                table {
                    tr { th { "Confidence" } th.number { "Kept" } th.number { "Expected WER" } }
                    @for point in points {
                        tr.own[point.threshold == self.own.threshold] {
                            td { (point.threshold) }
                            td.number { (hours(point.seconds)) }
                            td.number { @if point.words > 0.0 { (format!("{:.1}%", point.wer())) } }
                        }
                    }
                }
            }
        }
    }
}
