//! Greedy decoding, with a CTC head and with a transducer.

use std::ops::Range;

use itertools::{Itertools, izip};

use super::config::Tdt;
use crate::error::Result;
use crate::nn::runtime::{Output, Session, Tensor};

/// A token that was heard.
#[derive(Debug, PartialEq)]
pub struct Emission {
    pub token: usize,
    pub logprob: f32,
    /// The encoder's frames that it lasts for, which may be none.
    pub frames: Range<usize>,
}

/// Collapses the best token of each frame. A token has the log probability of its most probable frame.
pub fn ctc(best: &[(usize, f32)], blank: usize) -> Vec<Emission> {
    let mut end = 0;
    let runs = best.chunk_by(|a, b| a.0 == b.0).map(|run| {
        let frames = end..end + run.len();
        end = frames.end;
        let logprob = run.iter().map(|&(_, logprob)| logprob).fold(f32::MIN, f32::max);
        Emission { token: run[0].0, logprob, frames }
    });
    runs.filter(|run| run.token != blank).collect()
}

/// How far a transducer has come in one clip.
struct Progress {
    /// The clip's rows of the encoder's output.
    rows: Range<usize>,
    frame: usize,
    /// The clip's row among the last step's states.
    state: usize,
    emissions: Vec<Emission>,
}

impl Progress {
    fn advance(&mut self, config: &Tdt, token: usize, logprob: f32, duration: usize) {
        let start = self.frame;
        self.frame += duration;
        if token != config.blank_token_id {
            self.emissions.push(Emission { token, logprob, frames: start..self.frame });
        }
        let here = self.emissions.iter().rev().take_while(|heard| heard.frames.start == start);
        if token == config.blank_token_id || here.count() >= config.max_symbols_per_step {
            self.frame = self.frame.max(start + 1);
        }
    }
}

/// Decodes the `clips`, which are rows of `encoded`, side by side. `step` is the graph of that name.
pub fn tdt(
    config: &Tdt,
    step: &Session,
    encoded: &Tensor<'_>,
    clips: Vec<Range<usize>>,
) -> Result<Vec<Vec<Emission>>> {
    let begin = |rows| Progress { rows, frame: 0, state: 0, emissions: Vec::new() };
    let mut clips = clips.into_iter().map(begin).collect_vec();
    let mut states = Tensor::new(&[1, config.state_width()], vec![0_f32; config.state_width()])?;
    loop {
        let live = clips.iter_mut().filter(|clip| clip.frame < clip.rows.len()).collect_vec();
        let count @ 1.. = live.len() else { break };
        let column = |of: &dyn Fn(&Progress) -> usize| {
            Tensor::new(&[count], live.iter().map(|clip| of(clip) as i64).collect())
        };
        let rows = column(&|clip| clip.rows.start + clip.frame)?;
        let own_states = column(&|clip| clip.state)?;
        let latest =
            column(&|clip| clip.emissions.last().map_or(config.blank_token_id, |last| last.token))?;
        let mut outputs = step.run(
            [encoded, &rows, &states, &own_states, &latest],
            [Output::Device, Output::Host, Output::Host, Output::Host],
        )?;
        states = outputs.remove(0);
        let (logprobs, tokens) = (outputs[0].numbers()?, outputs[1].values::<i64>()?);
        for (n, clip, &logprob, &token, &duration) in
            izip!(0.., live, logprobs, tokens, outputs[2].values::<i64>()?)
        {
            clip.state = if token as usize == config.blank_token_id { n } else { count + n };
            clip.advance(config, token as usize, logprob, config.durations[duration as usize]);
        }
    }
    Ok(clips.into_iter().map(|clip| clip.emissions).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_collapse_unless_a_blank_parts_them() {
        let heard = ctc(&[(9, 0.0), (1, -0.5), (1, -0.25), (9, 0.0), (1, -1.0), (2, -2.0)], 9);
        let expected = [(1, -0.25, 1..3), (1, -1.0, 4..5), (2, -2.0, 5..6)];
        assert_eq!(
            heard,
            expected.map(|(token, logprob, frames)| Emission { token, logprob, frames })
        );
    }
}
