//! The diarization error rate, as pyannote.metrics counts it.

use itertools::{Itertools, chain};
use pathfinding::kuhn_munkres::kuhn_munkres;
use pathfinding::matrix::Matrix;

use super::turn::{Turn, sweep};
use crate::segments::Segment;

/// What is left out of a score.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scoring {
    /// The seconds around each edge of a reference turn, half of them on either side.
    pub collar: f64,
    /// Whether overlapping speech in the reference is left out.
    pub skips_overlap: bool,
}

/// The seconds of each kind of error. Where two people talk, a second counts twice.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DiarizationErrors {
    /// Speech of the reference for which the hypothesis has no speaker.
    pub missed: f64,
    /// Speech of the hypothesis for which the reference has no speaker.
    pub false_alarm: f64,
    /// Speech with the wrong speaker, when speakers are paired in the best way.
    pub confusion: f64,
    /// All the reference's speech that is scored.
    pub speech: f64,
}

impl DiarizationErrors {
    /// Compares two lists of turns, whose speakers are each numbered from 0.
    pub fn count(reference: &[Turn], hypothesis: &[Turn], scoring: Scoring) -> Self {
        let edges = reference.iter().filter(|turn| turn.span.seconds() > 0.0);
        let collars = edges.flat_map(|turn| [turn.span.start, turn.span.end]).map(|edge| {
            let half = scoring.collar / 2.0;
            Turn { span: Segment { start: edge - half, end: edge + half }, speaker: 0 }
        });
        let all =
            chain!(reference.iter().copied(), hypothesis.iter().copied(), collars).collect_vec();

        // Each scored stretch, with the speakers of the reference and those of the hypothesis.
        let mut stretches = Vec::new();
        sweep(&all, |span, open| {
            let speakers = |from: usize, count: usize| {
                let own = open.iter().filter(|n| (from..from + count).contains(n));
                own.map(|&n| all[n].speaker).collect_vec()
            };
            let (right, found) =
                (speakers(0, reference.len()), speakers(reference.len(), hypothesis.len()));
            let is_in_collar = right.len() + found.len() < open.len();
            if !(is_in_collar || scoring.skips_overlap && right.len() > 1) {
                stretches.push((span.seconds(), right, found));
            }
        });

        // The pairing needs whole numbers, and no fewer columns than rows.
        let speakers =
            |turns: &[Turn]| turns.iter().map(|turn| turn.speaker + 1).max().unwrap_or(1);
        let rows = speakers(reference);
        let mut microseconds = Matrix::new(rows, rows.max(speakers(hypothesis)), 0_i64);
        for (seconds, right, found) in &stretches {
            for (&row, &column) in right.iter().cartesian_product(found) {
                microseconds[(row, column)] += (seconds * 1e6).round() as i64;
            }
        }
        let (_, partners) = kuhn_munkres(&microseconds);

        let mut errors = Self::default();
        for (seconds, right, mut found) in stretches {
            let paired = right.len().min(found.len());
            errors.speech += seconds * right.len() as f64;
            errors.missed += seconds * (right.len() - paired) as f64;
            errors.false_alarm += seconds * (found.len() - paired) as f64;
            let matched = right.iter().filter_map(|&speaker| {
                let at = found.iter().position(|&other| other == partners[speaker])?;
                Some(found.swap_remove(at))
            });
            errors.confusion += seconds * (paired - matched.count()) as f64;
        }
        errors
    }

    /// All errors as a share of the speech. Without speech, it is 1 if there is any error.
    pub fn rate(&self) -> f64 {
        let errors = self.missed + self.false_alarm + self.confusion;
        if self.speech > 0.0 { errors / self.speech } else { f64::from(errors > 0.0) }
    }
}
