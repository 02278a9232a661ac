//! Cutting a window's tokens at its timestamps.

use super::tokens::Token;
use super::vocabulary::TICKS_PER_SECOND;

/// The text between two timestamps. Times are in ticks from the start of the window.
#[derive(Default)]
pub struct Segment {
    pub start: usize,
    pub end: usize,
    pub tokens: Vec<Token>,
    pub text: String,
    pub words: Vec<Word>,
}

pub struct Word {
    pub start: usize,
    pub end: usize,
    pub text: String,
    pub probability: f64,
}

/// The segments of a window with `length` ticks of sound, and where the model stopped if it left some.
///
/// Whisper was trained to end on the start of a segment that the window cuts off. What follows the
/// last whole segment then has to be decoded again, unless too little lies before or after it.
pub fn split(
    tokens: impl Iterator<Item = Token>,
    length: usize,
    ticks: impl Fn(Token) -> Option<usize>,
) -> (Vec<Segment>, Option<usize>) {
    let (mut segments, mut open) = (Vec::new(), None::<Segment>);
    for token in tokens {
        match (ticks(token).map(|time| time.min(length)), &mut open) {
            (Some(end), Some(segment)) if !segment.tokens.is_empty() => {
                segments.extend(open.take().map(|segment| Segment { end, ..segment }));
            }
            (Some(start), _) => open = Some(Segment { start, ..Segment::default() }),
            (None, open) => open.get_or_insert_default().tokens.push(token),
        }
    }
    let is_worthwhile =
        |&end: &usize| end >= TICKS_PER_SECOND && length - end >= TICKS_PER_SECOND / 5;
    let stopped_at = open.as_ref().and(segments.last()).map(|last| last.end).filter(is_worthwhile);
    let last = open.filter(|last| stopped_at.is_none() && !last.tokens.is_empty());
    segments.extend(last.map(|last| Segment { end: length, ..last }));
    (segments, stopped_at)
}

#[cfg(test)]
mod tests {
    use super::*;

    type Found = (usize, usize, Vec<Token>);

    fn cut(tokens: &[Token]) -> (Vec<Found>, Option<usize>) {
        let (segments, stopped_at) =
            split(tokens.iter().copied(), 500, |token| (token as usize).checked_sub(1000));
        (
            segments.into_iter().map(|found| (found.start, found.end, found.tokens)).collect(),
            stopped_at,
        )
    }

    #[test]
    fn a_last_single_timestamp_ends_the_window_and_is_kept_within_it() {
        assert_eq!(
            cut(&[1005, 1, 2, 1200, 1210, 3, 1600]),
            (vec![(5, 200, vec![1, 2]), (210, 500, vec![3])], None)
        );
    }

    #[test]
    fn a_segment_that_is_left_open_is_decoded_again() {
        assert_eq!(cut(&[1000, 1, 1200, 1210]), (vec![(0, 200, vec![1])], Some(200)));
        assert_eq!(cut(&[1000, 1, 1200, 1210, 2]), (vec![(0, 200, vec![1])], Some(200)));
    }

    #[test]
    fn open_text_is_kept_where_another_window_would_not_help() {
        assert_eq!(cut(&[1000, 1, 2]), (vec![(0, 500, vec![1, 2])], None));
        assert_eq!(
            cut(&[1000, 1, 1495, 1495, 2]),
            (vec![(0, 495, vec![1]), (495, 500, vec![2])], None)
        );
    }
}
