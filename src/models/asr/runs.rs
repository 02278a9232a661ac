//! From the probabilities of languages in each span of a clip to the runs of spans in one language.

use std::ops::Range;

use itertools::Itertools;

/// What a change of language costs, in nats. So a span at an end of a clip stands alone if another
/// language is 20 times as likely in it, and one in the middle if that is 400 times.
const CHANGE_COST: f64 = 3.0;
/// No span counts as surer than this against a language, so that a logarithm is finite.
const LEAST_PROBABILITY: f64 = 1e-6;

/// A stretch of samples, and the probability of each language in it.
#[derive(Debug, PartialEq)]
pub struct Run {
    pub span: Range<usize>,
    pub probabilities: Vec<f64>,
}

/// Joins `spans`, which are in order, along the likeliest sequence of languages. The runs cover all
/// of `whole`: what lies between two spans goes with the first.
pub fn runs(spans: &[Run], whole: Range<usize>) -> Vec<Run> {
    let Some(first) = spans.first() else { return Vec::new() };
    // For each language, the score of the best sequence that ends in it, and the span at which its last run starts.
    let mut paths = vec![(0.0, 0); first.probabilities.len()];
    // For each span, where the last run starts in the best sequence that ends with it.
    let (mut last_starts, mut best) = (Vec::new(), 0.0);
    for (n, span) in spans.iter().enumerate() {
        for (path, probability) in paths.iter_mut().zip(&span.probabilities) {
            if best - CHANGE_COST > path.0 {
                *path = (best - CHANGE_COST, n);
            }
            path.0 += probability.max(LEAST_PROBABILITY).ln();
        }
        let (score, start) =
            paths.iter().copied().max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
        best = score;
        last_starts.push(start);
    }
    let earlier = |&end: &usize| Some(last_starts[end.checked_sub(1)?]);
    let bounds = std::iter::successors(Some(spans.len()), earlier).collect_vec();
    let sample = |n: usize| {
        if n == 0 { whole.start } else { spans.get(n).map_or(whole.end, |span| span.span.start) }
    };
    let run = |(start, end)| Run {
        span: sample(start)..sample(end),
        probabilities: pooled(&spans[start..end]),
    };
    bounds.into_iter().rev().tuple_windows().map(run).collect()
}

/// The mean probabilities of `spans`, each by its length.
fn pooled(spans: &[Run]) -> Vec<f64> {
    let total: usize = spans.iter().map(|span| span.span.len()).sum();
    let mean = |language: usize| {
        let parts =
            spans.iter().map(|span| span.probabilities[language] * span.span.len().max(1) as f64);
        parts.sum::<f64>() / total.max(1) as f64
    };
    (0..spans[0].probabilities.len()).map(mean).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The runs of spans of 10 samples from 10 on, given the probability of the first of two languages in each.
    fn spans_of(firsts: &[f64]) -> Vec<(usize, usize)> {
        let span = |(n, &p): (usize, &f64)| Run {
            span: 10 * n + 10..10 * n + 20,
            probabilities: vec![p, 1.0 - p],
        };
        let found = runs(&firsts.iter().enumerate().map(span).collect_vec(), 0..100);
        found.into_iter().map(|run| (run.span.start, run.span.end)).collect()
    }

    #[test]
    fn only_sure_evidence_changes_the_language() {
        assert_eq!(spans_of(&[]), []);
        // ln(9) is 2.2, less than a change costs. ln(99) is 4.6, more than one and less than two.
        assert_eq!(spans_of(&[0.99, 0.99, 0.1]), [(0, 100)]);
        assert_eq!(spans_of(&[0.99, 0.99, 0.01]), [(0, 30), (30, 100)]);
        assert_eq!(spans_of(&[1.0, 0.01, 1.0]), [(0, 100)]);
        assert_eq!(spans_of(&[1.0, 0.001, 1.0]), [(0, 20), (20, 30), (30, 100)]);
        assert_eq!(spans_of(&[1.0, 0.01, 0.01, 1.0]), [(0, 20), (20, 40), (40, 100)]);
    }
}
