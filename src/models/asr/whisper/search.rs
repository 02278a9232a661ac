//! The search for one window's tokens, a step at a time.

use itertools::Itertools;

use super::settings::Strategy;
use super::tokens::Token;
use crate::segments::Draws;

/// A token that could come next.
#[derive(Clone, Copy)]
pub struct Candidate {
    pub token: Token,
    pub logprob: f32,
}

/// A text that the search is considering.
#[derive(Clone, Default)]
pub struct Hypothesis {
    /// The tokens so far, without the end of text.
    pub tokens: Vec<Token>,
    /// The sum of log probabilities over the tokens, and over the end of text if it was reached.
    pub logprob: f64,
    pub temperature: f64,
    pub is_ended: bool,
}

pub struct Search {
    strategy: Strategy,
    end: Token,
    draws: Draws,
    /// The live hypotheses: one at first, and then [`Strategy::width`].
    rows: Vec<Hypothesis>,
    /// Beams that have reached the end of text, and given up their rows.
    ended: Vec<Hypothesis>,
}

impl Search {
    pub fn new(strategy: Strategy, end: Token, draws: Draws) -> Self {
        Self { strategy, end, draws, rows: vec![Hypothesis::default()], ended: Vec::new() }
    }

    pub fn rows(&self) -> &[Hypothesis] {
        &self.rows
    }

    /// Takes each row's `candidates`, best first. Gives the old row that each new one continues.
    pub fn advance(&mut self, candidates: &[&[Candidate]]) -> Vec<usize> {
        let (parents, rows) = match self.strategy {
            Strategy::Beams(beams) => self.keep_best(beams, candidates),
            Strategy::Sampling => self.sample(candidates),
        }
        .into_iter()
        .unzip();
        self.rows = rows;
        parents
    }

    fn keep_best(&mut self, beams: usize, candidates: &[&[Candidate]]) -> Vec<(usize, Hypothesis)> {
        let score =
            |&(row, next): &(usize, &Candidate)| self.rows[row].logprob + f64::from(next.logprob);
        let all = candidates
            .iter()
            .enumerate()
            .flat_map(|(row, list)| list.iter().map(move |next| (row, next)));
        let mut kept = Vec::new();
        for (row, next) in all.sorted_by(|a, b| score(b).total_cmp(&score(a))) {
            if kept.len() == beams || self.ended.len() == beams {
                break;
            }
            match self.extend(&self.rows[row], next) {
                hypothesis if hypothesis.is_ended => self.ended.push(hypothesis),
                hypothesis => kept.push((row, hypothesis)),
            }
        }
        kept
    }

    /// Draws each sample's next token. One that has ended keeps its row, because all windows of a batch must have equally many.
    fn sample(&mut self, candidates: &[&[Candidate]]) -> Vec<(usize, Hypothesis)> {
        let draw = |(n, temperature): (usize, f64)| {
            let row = n.min(self.rows.len() - 1);
            if self.rows[row].is_ended {
                return (row, self.rows[row].clone());
            }
            let best = candidates[row][0].logprob;
            let weight = |next: &Candidate| (f64::from(next.logprob - best) / temperature).exp();
            let drawn = self.draws.choose(&candidates[row].iter().map(weight).collect_vec());
            (
                row,
                Hypothesis { temperature, ..self.extend(&self.rows[row], &candidates[row][drawn]) },
            )
        };
        Strategy::TEMPERATURES.into_iter().enumerate().map(draw).collect()
    }

    fn extend(&self, hypothesis: &Hypothesis, next: &Candidate) -> Hypothesis {
        let mut extended = hypothesis.clone();
        extended.logprob += f64::from(next.logprob);
        extended.is_ended = next.token == self.end;
        extended.tokens.extend(Some(next.token).filter(|_| !extended.is_ended));
        extended
    }

    pub fn is_done(&self) -> bool {
        match self.strategy {
            Strategy::Beams(beams) => self.ended.len() == beams,
            Strategy::Sampling => self.rows.iter().all(|row| row.is_ended),
        }
    }

    /// The beam with the best score per token, or the samples from the coolest up.
    pub fn finish(self) -> Vec<Hypothesis> {
        let Strategy::Beams(beams) = self.strategy else { return self.rows };
        let cost = |beam: &Hypothesis| -beam.logprob / beam.tokens.len().max(1) as f64;
        let finalists = self.ended.into_iter().chain(self.rows).take(beams);
        finalists.min_by(|a, b| cost(a).total_cmp(&cost(b))).into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const END: Token = 9;

    /// Runs a search on a model whose next tokens depend on the last alone.
    fn search(strategy: Strategy, seed: u64) -> Vec<Hypothesis> {
        let next = |row: &Hypothesis| {
            let chances: [(Token, f32); 3] = match row.tokens.last() {
                None => [(1, 0.6), (2, 0.39), (3, 0.01)],
                Some(1) => [(END, 0.4), (3, 0.35), (4, 0.25)],
                Some(_) => [(END, 0.98), (3, 0.01), (4, 0.01)],
            };
            let all = chances.map(|(token, chance)| Candidate { token, logprob: chance.ln() });
            all[..strategy.candidates().min(3)].to_vec()
        };
        let mut search = Search::new(strategy, END, Draws::new(seed, b""));
        while !search.is_done() {
            let candidates = search.rows().iter().map(next).collect_vec();
            search.advance(&candidates.iter().map(Vec::as_slice).collect_vec());
        }
        search.finish()
    }

    #[test]
    fn beams_find_the_likelier_text_that_a_greedy_search_misses() {
        let [greedy, beams] = [1, 2].map(|beams| search(Strategy::Beams(beams), 0).remove(0));
        assert_eq!((greedy.tokens, beams.tokens), (vec![1], vec![2]));
        assert!((greedy.logprob.exp() - 0.6 * 0.4).abs() < 1e-6);
        assert!((beams.logprob.exp() - 0.39 * 0.98).abs() < 1e-6);
    }

    #[test]
    fn each_sample_follows_its_temperature() {
        let runs = (0..4000).map(|seed| search(Strategy::Sampling, seed)).collect_vec();
        for (n, temperature) in Strategy::TEMPERATURES.into_iter().enumerate() {
            let weights = [0.6_f64, 0.39, 0.01].map(|chance| chance.powf(1.0 / temperature));
            let share = runs.iter().filter(|run| run[n].tokens[0] == 1).count() as f64 / 4000.0;
            assert!((share - weights[0] / weights.iter().sum::<f64>()).abs() < 0.025, "{share}");
            assert_eq!(runs[0][n].temperature, temperature);
        }
    }
}
