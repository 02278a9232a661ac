//! What may follow the tokens so far.

use std::ops::Range;

use super::graphs::Suppress;
use super::tokens::Token;
use super::vocabulary::TICKS_PER_SECOND;
use crate::models::asr::Timestamps;

/// The tokens that may come next in one row.
#[derive(Debug, PartialEq)]
pub struct Constraint {
    pub suppress: Suppress,
    /// The timestamps that are allowed. It may be empty.
    pub ticks: Range<usize>,
}

impl Constraint {
    /// What may follow `tokens`.
    ///
    /// The first timestamp is at most 1 s. Later ones never go back, and come in pairs, of which
    /// one ends a segment and the other starts the next. Only the end of text may follow a single one.
    ///
    /// `ticks` gives the time of a token that is a timestamp.
    pub fn after(
        tokens: &[Token],
        timestamps: Timestamps,
        ticks: impl Fn(Token) -> Option<usize>,
    ) -> Self {
        const END: usize = 30 * TICKS_PER_SECOND + 1;
        if timestamps == Timestamps::None {
            let suppress = if tokens.is_empty() { Suppress::Blank } else { Suppress::Nothing };
            return Self { suppress, ticks: 0..usize::MAX };
        }
        let Some(latest) = tokens.iter().rev().find_map(|&token| ticks(token)) else {
            return Self { suppress: Suppress::AllButTimestamps, ticks: 0..TICKS_PER_SECOND + 1 };
        };
        let is_time = |token: &Token| ticks(*token).is_some();
        match tokens {
            [.., before, last] if is_time(last) && !is_time(before) => {
                Self { suppress: Suppress::Text, ticks: latest..END }
            }
            [.., last] if is_time(last) => Self { suppress: Suppress::NoTimestamps, ticks: 0..0 },
            _ => Self { suppress: Suppress::NoTimestamps, ticks: latest + 1..END },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timestamps_open_and_close_segments_and_never_go_back() {
        let after = |tokens: &[Token]| {
            let ticks = |token: Token| (token as usize).checked_sub(1000);
            let constraint = Constraint::after(tokens, Timestamps::Segments, ticks);
            (constraint.suppress, Some(constraint.ticks).filter(|ticks| !ticks.is_empty()))
        };
        assert_eq!(after(&[]), (Suppress::AllButTimestamps, Some(0..51)));
        assert_eq!(after(&[1010]), (Suppress::NoTimestamps, None));
        assert_eq!(after(&[1010, 7]), (Suppress::NoTimestamps, Some(11..1501)));
        assert_eq!(after(&[1010, 7, 1090]), (Suppress::Text, Some(90..1501)));
        assert_eq!(after(&[1010, 7, 1090, 1095]), (Suppress::NoTimestamps, None));
    }
}
