//! How much of a stretch a list of segments covers.

use itertools::Itertools;

use super::segment::Segment;

/// `segments` in order, with any that touch as one.
pub fn joined(segments: Vec<Segment>) -> Vec<Segment> {
    let sorted = segments.into_iter().sorted_by(|a, b| a.start.total_cmp(&b.start));
    sorted
        .coalesce(|a, b| {
            if b.start <= a.end { Ok(Segment { end: a.end.max(b.end), ..a }) } else { Err((a, b)) }
        })
        .collect()
}

/// The parts of `segments` that are in `span`. The segments are in order, and do not overlap.
pub fn within(segments: &[Segment], span: Segment) -> impl Iterator<Item = Segment> {
    let later = &segments[segments.partition_point(|other| other.end <= span.start)..];
    let inside = later.iter().take_while(move |other| other.start < span.end);
    inside.map(move |other| Segment {
        start: other.start.max(span.start),
        end: other.end.min(span.end),
    })
}

/// The seconds of `span` that are in `segments`, which are in order and do not overlap.
pub fn covered(segments: &[Segment], span: Segment) -> f64 {
    within(segments, span).fold(0.0, |sum, part| sum + part.seconds().max(0.0))
}

/// What [`covered`] gives, as a share of `span`. It is 0 if the span is empty.
pub fn share_covered(segments: &[Segment], span: Segment) -> f64 {
    (covered(segments, span) / span.seconds().max(f64::MIN_POSITIVE)).min(1.0)
}
