//! Speaker turns as a picture: a lane for each speaker.

use arrow::array::{Array, AsArray};
use itertools::Itertools;
use maud::{Markup, html};

use super::text::shorten;
use crate::query::Turns;

const MAX_LANES: usize = 12;
/// The columns of a lane. Turns are rounded to them, so that the picture of a long recording stays small.
const COLUMNS: f64 = 500.0;

/// The turns in this `row`, if `column` has lists of `{tstart, tend, speaker}` and nothing else.
pub fn turns_in(column: &dyn Array, row: usize) -> Option<Turns> {
    let list = column.as_list_opt::<i32>().filter(|lists| lists.is_valid(row))?.value(row);
    let has_turns = list.as_struct_opt()?.column_names() == ["tstart", "tend", "speaker"];
    Turns::of("", &list).ok().filter(|found| has_turns && !found.turns.is_empty())
}

/// The first `seconds` of `turns`.
pub fn timeline(Turns { turns, names }: &Turns, seconds: f64) -> Markup {
    let path = |speaker: usize| {
        let own = turns.iter().filter(|turn| turn.speaker == speaker && turn.span.start < seconds);
        let column = |time: f64| time.min(seconds) / seconds * COLUMNS;
        let bars =
            own.map(|turn| (column(turn.span.start) as u32, column(turn.span.end).ceil() as u32));
        let bars = bars
            .sorted()
            .coalesce(|a, b| if b.0 <= a.1 { Ok((a.0, a.1.max(b.1))) } else { Err((a, b)) });
        bars.map(|(start, end)| format!("M{start} 0H{end}")).join("")
    };
    let lanes = (0..names.len())
        .map(|speaker| (speaker, path(speaker)))
        .filter(|(_, path)| !path.is_empty())
        .collect_vec();
    html! {
        div.timeline {
            @for (speaker, path) in lanes.iter().take(MAX_LANES) {
                div.lane {
                    svg viewBox={ "0 -1 " (COLUMNS) " 2" } preserveAspectRatio="none" aria-hidden="true" {
                        // The golden angle keeps any number of hues apart.
                        path d=(path) stroke={ "hsl(" ((210 + speaker * 137) % 360) " 65% 55%)" } {}
                    }
                    span { (shorten(&names[*speaker], 40)) }
                }
            }
            @if lanes.len() > MAX_LANES {
                small { "and " (lanes.len() - MAX_LANES) " more" }
            }
        }
    }
}
