//! The likeliest way through a text's states, by Viterbi's algorithm.

use itertools::Itertools;

/// The most states that are followed at once: some 35 s of speech. A shorter text is aligned exactly.
pub(super) const BAND: usize = 1024;

/// The state at each of so many `frames`, on the path of the least `cost`, which is given a frame and a state.
///
/// A path starts in one of the first two states, and ends in one of the last two. From frame to frame it stays or steps
/// on, or else it skips one state where `can_skip_to` the next is true. There is none if the frames are too few.
pub(super) fn best_path(
    frames: usize,
    can_skip_to: &[bool],
    cost: impl Fn(usize, usize) -> f32,
) -> Option<Vec<usize>> {
    let (states, width) = (can_skip_to.len(), can_skip_to.len().min(BAND));
    // The frames that must follow one in each state.
    let mut still_needed = vec![0; states];
    for state in (0..states.saturating_sub(2)).rev() {
        still_needed[state] = 1 + still_needed[state + 1 + usize::from(can_skip_to[state + 2])];
    }

    let (mut moves, mut firsts) = (vec![0_u8; frames * width], Vec::with_capacity(frames));
    // A state's total is two places on from its number, so that the first states have some before them.
    let mut totals = vec![f32::INFINITY; states + 2];
    totals[2] = 0.0;
    let (mut first, mut leader) = (0, 0_usize);
    for (frame, moves) in moves.chunks_exact_mut(width).enumerate() {
        let new_first = leader.saturating_sub(width / 2).clamp(first, states - width);
        // Taking away the least total keeps the sums small enough for f32.
        let least = totals[leader + 2];
        for state in (new_first..new_first + width).rev() {
            let before = &totals[state..state + 3];
            let skipped = if can_skip_to[state] { before[0] } else { f32::INFINITY };
            let ways = [before[2], before[1], skipped];
            let step = ways.iter().position_min_by(|a, b| a.total_cmp(b))?;
            moves[state - new_first] = step as u8;
            totals[state + 2] = match still_needed[state] < frames - frame {
                true => ways[step] - least + cost(frame, state),
                false => f32::INFINITY,
            };
        }
        totals[first + 2..new_first + 2].fill(f32::INFINITY);
        first = new_first;
        firsts.push(first);
        leader =
            first + totals[first + 2..][..width].iter().position_min_by(|a, b| a.total_cmp(b))?;
        if !totals[leader + 2].is_finite() {
            return None;
        }
    }

    let mut path = vec![0; frames];
    for frame in (0..frames).rev() {
        path[frame] = leader;
        leader -= usize::from(moves[frame * width + leader - firsts[frame]]);
    }
    (frames > 0).then_some(path)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The least cost of any path from `state` at `frame` on, by trying them all.
    fn least(costs: &[Vec<u8>], skips: &[bool], frame: usize, state: usize) -> Option<u32> {
        let own = u32::from(costs[frame][state]);
        if frame + 1 == costs.len() {
            return (state + 2 >= skips.len()).then_some(own);
        }
        let next =
            (state..skips.len().min(state + 3)).filter(|&next| next < state + 2 || skips[next]);
        next.filter_map(|next| least(costs, skips, frame + 1, next)).min().map(|rest| own + rest)
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_path_costs_less(
            costs in prop::collection::vec(prop::collection::vec(0..9_u8, 7), 1..8),
            skips in any::<[bool; 2]>(),
        ) {
            let skips = [false, false, false, skips[0], false, skips[1], false];
            let path = best_path(costs.len(), &skips, |frame, state| costs[frame][state].into());
            let total = |path: Vec<usize>| costs.iter().zip(path).map(|(row, state)| u32::from(row[state])).sum();
            prop_assert_eq!(path.map(total), (0..2).filter_map(|state| least(&costs, &skips, 0, state)).min());
        }
    }

    #[test]
    fn the_band_follows_a_long_text_through_a_long_pause() {
        let states = 5 * BAND + 1;
        let truth =
            (0..states).flat_map(|state| vec![state; if state == 2 * BAND { 3000 } else { 2 }]);
        let truth = truth.collect_vec();
        let cost = |frame: usize, state| f32::from(truth[frame] != state);
        assert_eq!(best_path(truth.len(), &vec![false; states], cost), Some(truth));
    }
}
