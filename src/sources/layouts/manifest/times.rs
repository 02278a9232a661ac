//! Rows that name one long file several times, each with its own times.

use itertools::Itertools;

use crate::error::{Error, Result};
use crate::sources::record::Part;

const DURATION: &str = "duration";
/// What a row's start may be called, each with the name of its end or its length.
const COLUMNS: [(&str, &str); 10] = [
    ("start", "stop"),
    ("start", "end"),
    ("start_time", "end_time"),
    ("begin_time", "end_time"),
    ("begin", "end"),
    ("tstart", "tend"),
    ("onset", "offset"),
    ("offset", DURATION),
    ("start", DURATION),
    ("start_time", DURATION),
];

#[derive(Clone, Copy)]
enum Unit {
    /// So many of these make a second.
    Fraction(f64),
    Frames,
    /// The times fit the duration in none of the others, as when their digits are grouped.
    Unknown,
}

/// The columns that say which part of its file a row is.
#[derive(Clone, Copy)]
pub struct TimeColumns {
    start: &'static str,
    end: &'static str,
    unit: Unit,
}

impl TimeColumns {
    /// The columns of times, in a table with a first row whose `cell`s are found by name.
    ///
    /// A table of ready-cut clips may say where each was in some other recording. So times count
    /// only if the table has one file with two starts, or is SpeechBrain's. `starts` gives each row's
    /// file, and its cell in the column that it is asked for.
    pub fn find(
        cell: impl Fn(&str) -> Option<String>,
        starts: impl FnOnce(&str) -> Vec<(String, Option<String>)>,
    ) -> Option<Self> {
        let (start, end) =
            COLUMNS.into_iter().find(|(start, end)| cell(start).and(cell(end)).is_some())?;
        let number = |name| number(&cell(name)?);
        let is_speechbrain = end == "stop" && cell("wav").is_some();
        let per_second = || {
            Some((number(end)? - number(start)?) / number(DURATION)?).filter(|_| end != DURATION)
        };
        let unit = match per_second() {
            Some(0.5..2.0) => Unit::Fraction(1.0),
            Some(500.0..2000.0) => Unit::Fraction(1000.0),
            Some(4000.0..) => Unit::Frames,
            Some(f64::MIN_POSITIVE..) if is_speechbrain => Unit::Unknown,
            _ if is_speechbrain && cell(end)?.parse::<i64>().is_ok() => Unit::Frames,
            _ => Unit::Fraction(1.0),
        };
        let repeats_files = || !starts(start).iter().unique().map(|(file, _)| file).all_unique();
        (is_speechbrain || repeats_files()).then_some(Self { start, end, unit })
    }

    /// The part of its file that a row with these `cell`s is.
    pub fn part(self, cell: impl Fn(&str) -> Option<String>) -> Result<Part> {
        let time = |name| {
            let text = cell(name).filter(|text| !text.is_empty());
            text.map(|text| {
                number(&text)
                    .ok_or_else(|| Error::data(format!("its {name} is '{text}', not a time")))
            })
            .transpose()
        };
        let (start, end) =
            (time(self.start)?.unwrap_or(0.0), time(self.end)?.filter(|&end| end > 0.0));
        match (self.unit, end.map(|end| if self.end == DURATION { start + end } else { end })) {
            (Unit::Fraction(units), end) => {
                Part::seconds(start / units, end.unwrap_or(f64::INFINITY) / units)
            }
            (Unit::Unknown, _) => Err(Error::data(format!(
                "its {} and {} fit its {DURATION} neither as samples nor as seconds; save them without grouping their digits",
                self.start, self.end
            ))),
            (Unit::Frames, Some(end)) => Ok(Part::Frames(start as u64, end as u64)),
            (Unit::Frames, None) if start == 0.0 => Ok(Part::WHOLE),
            (Unit::Frames, None) => {
                Err(Error::data(format!("it has a {} and no {}", self.start, self.end)))
            }
        }
    }
}

/// The number in `cell`, or the seconds if it is written as on a clock.
fn number(cell: &str) -> Option<f64> {
    cell.replace(',', ".")
        .split(':')
        .try_fold(0.0, |sum, part| Some(sum * 60.0 + part.trim().parse::<f64>().ok()?))
}
