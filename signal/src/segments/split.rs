//! Cutting a stretch that is too long where it does the least harm.

use std::ops::Range;

/// Splits `span` into pieces of at most `max_len`, each cut at the quietest frame that is allowed.
///
/// `level[n]` is how loud the frame starting at `n * frame_len` is. A cut lies in the second half
/// of the longest possible piece, and leaves a quarter of that behind, so no piece is a sliver.
pub fn split_at_quietest(
    span: Range<usize>,
    max_len: usize,
    level: &[f32],
    frame_len: usize,
) -> Vec<Range<usize>> {
    let max_len = max_len.max(1);
    let mut pieces = Vec::new();
    let mut start = span.start;
    while span.end - start > max_len {
        let earliest = start + max_len.div_ceil(2);
        let latest = (start + max_len).min(span.end - max_len / 4);
        let frames = earliest / frame_len..level.len().min(latest / frame_len + 1);
        let cut = frames
            .map(|frame| (frame * frame_len + frame_len / 2, level[frame]))
            .filter(|(middle, _)| (earliest..=latest).contains(middle))
            .rev()
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .map_or(latest, |(middle, _)| middle);
        pieces.push(start..cut);
        start = cut;
    }
    pieces.push(start..span.end);
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_in_the_middle_of_the_quietest_allowed_frame() {
        let mut level = [1.0; 15];
        level[2] = 0.0; // quieter, but would leave a sliver
        level[7] = 0.2;
        assert_eq!(split_at_quietest(0..150, 100, &level, 10), [0..75, 75..150]);
    }

    #[test]
    fn pieces_tile_the_span_and_respect_the_limit() {
        for max_len in [1, 3, 7, 10, 64, 999, 1000] {
            let pieces = split_at_quietest(5..1000, max_len, &[0.5; 100], 10);
            assert!(pieces.iter().all(|piece| (1..=max_len).contains(&piece.len())), "{max_len}");
            assert!(pieces.windows(2).all(|pair| pair[0].end == pair[1].start));
            assert_eq!((pieces[0].start, pieces[pieces.len() - 1].end), (5, 1000));
        }
    }
}
