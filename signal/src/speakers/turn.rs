//! Speaker turns, and who has the floor where they overlap.

use itertools::Itertools;

use crate::segments::Segment;

/// A stretch in which one speaker talks. Turns may overlap.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Turn {
    /// When the speaker talks.
    pub span: Segment,
    /// The speaker's number.
    pub speaker: usize,
}

/// Calls `visit` for each stretch between one edge of `turns` and the next in which anyone talks.
/// It gets the indices of the turns that are under way, the earliest first.
pub(super) fn sweep(turns: &[Turn], mut visit: impl FnMut(Segment, &[usize])) {
    let edges = turns.iter().enumerate().filter(|(_, turn)| turn.span.seconds() > 0.0);
    let edges = edges.flat_map(|(n, turn)| [(turn.span.start, n), (turn.span.end, n)]);
    let (mut open, mut start) = (Vec::new(), 0.0);
    for (time, turn) in edges.sorted_by(|a, b| a.0.total_cmp(&b.0)) {
        if start < time && !open.is_empty() {
            visit(Segment { start, end: time }, &open);
        }
        match open.iter().position(|&other| other == turn) {
            Some(at) => drop(open.remove(at)),
            None => open.push(turn),
        }
        start = time;
    }
}

/// `turns` as stretches that do not overlap, each with its one speaker, or with none where several talk.
pub fn flatten(turns: &[Turn]) -> Vec<(Segment, Option<usize>)> {
    let mut stretches = Vec::<(Segment, _)>::new();
    sweep(turns, |span, open| {
        let alone = open.iter().map(|&n| turns[n].speaker).all_equal_value().ok();
        match stretches.last_mut() {
            Some((last, known)) if last.end == span.start && *known == alone => last.end = span.end,
            _ => stretches.push((span, alone)),
        }
    });
    stretches
}

/// One speaker for every moment of a recording. Whoever is talking keeps the floor until their turn
/// ends, and in a pause it changes hands halfway.
pub struct Floor {
    /// When each speaker takes the floor. The first has had it from the start.
    changes: Vec<(f64, usize)>,
}

impl Floor {
    /// The floor according to `turns`, which may be in any order.
    pub fn new(turns: &[Turn]) -> Self {
        let (mut changes, mut reached) = (Vec::<(f64, usize)>::new(), f64::NEG_INFINITY);
        sweep(turns, |span, open| {
            let speaker = turns[open[0]].speaker;
            let goes_on = |&(_, last): &(_, _)| open.iter().any(|&n| turns[n].speaker == last);
            if !changes.last().is_some_and(goes_on) {
                changes.push((f64::midpoint(reached, span.start), speaker));
            }
            reached = span.end;
        });
        Self { changes }
    }

    /// The parts of `span` between changes of speaker, each with the number of changes before it.
    pub(super) fn divide(&self, span: Segment) -> impl Iterator<Item = (Segment, usize)> {
        let first = self.changes.partition_point(|&(time, _)| time <= span.start).saturating_sub(1);
        let inside = self.changes.iter().skip(first + 1).map(|&(time, _)| time);
        let inside = inside.take_while(move |&time| time < span.end);
        let edges = itertools::chain!([span.start], inside, [span.end]);
        edges.tuple_windows().map(|(start, end)| Segment { start, end }).zip(first..)
    }

    /// Who has the floor after so many `changes`. It is nobody only if there were no turns.
    pub(super) fn holder(&self, changes: usize) -> Option<usize> {
        self.changes.get(changes).map(|&(_, speaker)| speaker)
    }

    /// Who has the floor for most of `span`.
    pub fn speaker_of(&self, span: Segment) -> Option<usize> {
        let parts =
            self.divide(span).filter_map(|(part, n)| Some((self.holder(n)?, part.seconds())));
        let totals = parts.into_grouping_map().sum().into_iter();
        totals.max_by(|a, b| a.1.total_cmp(&b.1).then(b.0.cmp(&a.0))).map(|(speaker, _)| speaker)
    }
}
