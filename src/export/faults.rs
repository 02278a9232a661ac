//! The rows that an export leaves out, and the warnings that count them.

use arrow::array::{Array, AsArray, RecordBatch};

use super::selection::ControlColumn;
use crate::sources::reference::AudioRef;

/// How many rows have each fault.
#[derive(Default)]
pub struct Faults {
    without_sound: usize,
    rejected: usize,
    suspect: usize,
    pub empty: usize,
    /// These are not left out, but go to `train`.
    pub without_split: usize,
}

impl Faults {
    /// Whether a `row` of `batch` has a fault, which is then counted. `sound` is `None` in an export without audio.
    pub fn leaves_out(
        &mut self,
        batch: &RecordBatch,
        row: usize,
        sound: Option<Option<&AudioRef>>,
    ) -> bool {
        let is = |which: ControlColumn, value: bool| {
            let column = batch.column(which as usize).as_boolean();
            column.is_valid(row) && column.value(row) == value
        };
        let has_no_length = |sound: &AudioRef| sound.stretch.end == Some(sound.stretch.start);
        let texts = batch.column(ControlColumn::Text as usize).as_string::<i32>();
        let count = if sound.is_some_and(|sound| sound.is_none_or(has_no_length)) {
            &mut self.without_sound
        } else if is(ControlColumn::Keep, false) {
            &mut self.rejected
        } else if texts.is_valid(row) && texts.value(row).trim().is_empty() {
            &mut self.empty
        } else if is(ControlColumn::Suspect, true) {
            &mut self.suspect
        } else {
            return false;
        };
        *count += 1;
        true
    }

    pub fn warn(&self) {
        let Self { without_sound, rejected, suspect, empty, without_split } = *self;
        if without_sound > 0 {
            tracing::warn!(
                "{without_sound} rows have no audio, or none of any length, and are left out"
            );
        }
        if without_split > 0 {
            tracing::warn!("{without_split} rows have no split, and are in train");
        }
        if rejected > 0 {
            tracing::warn!(
                "{rejected} rows are left out, because their keep is false; --all keeps them"
            );
        }
        if suspect + empty > 0 {
            tracing::warn!(
                "{} rows are left out: {suspect} with a suspect transcript and {empty} with an empty one; --all keeps them",
                suspect + empty
            );
        }
    }
}
