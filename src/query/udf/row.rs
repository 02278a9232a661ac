//! What a call is given for one row. The operator takes it as a single column.

use arrow::array::{Array, AsArray};
use datafusion::common::ScalarValue;
use datafusion::functions::core::expr_fn::named_struct;
use datafusion::logical_expr::{Expr, lit};

use super::audio_arg::AudioArg;
use crate::error::Result;

const AUDIO: &str = "__audio";
const OPTIONS: &str = "__options";

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Row {
    pub audio: AudioArg,
    /// A struct of the options that come from columns.
    pub options: Option<ScalarValue>,
}

impl Row {
    /// The column for `audio`, and `options` as names and values in turn.
    pub fn expr(audio: Expr, options: Vec<Expr>) -> Expr {
        match options.is_empty() {
            true => audio,
            false => named_struct(vec![lit(AUDIO), audio, lit(OPTIONS), named_struct(options)]),
        }
    }

    /// The rows of a column that [`Self::expr`] made. `None` is one without audio.
    pub fn from_column(column: &dyn Array) -> Result<Vec<Option<Self>>> {
        match column.as_struct_opt().filter(|pair| pair.column_names() == [AUDIO, OPTIONS]) {
            Some(pair) => Self::from_arrays(pair.column(0), Some(pair.column(1))),
            None => Self::from_arrays(column, None),
        }
    }

    pub fn from_arrays(
        audio: &dyn Array,
        options: Option<&dyn Array>,
    ) -> Result<Vec<Option<Self>>> {
        let row = |(n, audio): (usize, Option<AudioArg>)| {
            let options = options.map(|options| ScalarValue::try_from_array(options, n));
            let options = options.transpose()?.map(ScalarValue::compacted);
            Ok(audio.map(|audio| Self { audio, options }))
        };
        AudioArg::from_array(audio)?.into_iter().enumerate().map(row).collect()
    }
}
