//! A table of corrections, as its cells were typed.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use itertools::Itertools;

use crate::error::{About, Error, Result};
use crate::sources::Resolver;
use crate::sources::layouts::Header;
use crate::sources::record::KEY;
use crate::sources::text_file::read_text;
use crate::storage::names::has_suffix;
use crate::storage::{Location, TreePath};

/// A spreadsheet takes a cell that starts with one of these for a formula, unless an apostrophe comes first.
const FORMULA: [char; 4] = ['=', '+', '-', '@'];

pub struct Fixes {
    /// What messages and the history call the table.
    pub(super) name: String,
    /// The columns, each with its name. An empty cell is NULL.
    pub(super) columns: Vec<(String, StringArray)>,
    /// Each row's line in the file, or its number from 1.
    pub(super) lines: Vec<usize>,
}

impl Fixes {
    /// Reads a CSV or TSV file that has a column `key`.
    pub fn read(path: &str, resolver: &Resolver) -> Result<Self> {
        if has_suffix(path, &[".xlsx", ".xls", ".ods", ".numbers", ".parquet"]) {
            return Err(Error::invalid(format!(
                "{path}: corrections are a table of text; save it as CSV"
            )));
        }
        let location = Location::parse(path)?;
        let text = read_text(&TreePath::Stored(location.clone()), resolver)?;
        let header = Header::find(&text, &[KEY])
            .ok_or_else(|| Error::invalid(format!("{path}: no header with a column key")))?;
        let rows = header.sound_rows(&text).about(path)?;

        let cell = |cells: &'_ [String], at: usize| {
            let cell = cells.get(at).filter(|cell| !cell.is_empty())?;
            let bare = cell
                .strip_prefix('\'')
                .filter(|rest| rest.trim_start_matches('\'').starts_with(FORMULA));
            Some(bare.unwrap_or(cell).to_owned())
        };
        let column = |(at, name): (usize, &String)| {
            (name.clone(), rows.iter().map(|(_, cells)| cell(cells, at)).collect())
        };
        // Spreadsheets save empty columns, and pandas its index, without a name.
        let columns =
            header.names.iter().enumerate().filter(|(_, name)| !name.is_empty()).map(column);
        Self::new(location.name(), columns.collect(), rows.iter().map(|(line, _)| *line).collect())
    }

    /// Takes the plain columns of `rows`.
    pub fn of(rows: &RecordBatch) -> Result<Self> {
        let plain = rows.schema_ref().fields().iter().zip(rows.columns());
        let columns =
            plain.filter(|(field, _)| !field.data_type().is_nested()).map(|(field, column)| {
                let texts = cast(column, &DataType::Utf8)?;
                let filled = texts
                    .as_string::<i32>()
                    .iter()
                    .map(|cell| cell.filter(|cell| !cell.is_empty()));
                Ok::<_, Error>((field.name().to_lowercase(), filled.collect()))
            });
        Self::new("a table".into(), columns.try_collect()?, (1..=rows.num_rows()).collect())
    }

    fn new(name: String, columns: Vec<(String, StringArray)>, lines: Vec<usize>) -> Result<Self> {
        let fixes = Self { name, columns, lines };
        let twice = fixes.columns.iter().map(|(name, _)| name).duplicates().next().cloned();
        let problem = match (fixes.column(KEY), twice) {
            (None, _) => "it has no column key".into(),
            (_, Some(twice)) => format!("two columns are called {twice}"),
            (Some(keys), None) => match keys.iter().position(|key| key.is_none()) {
                Some(row) => format!("line {} has no key", fixes.lines[row]),
                None => return Ok(fixes),
            },
        };
        Err(Error::invalid(problem).about(&fixes.name))
    }

    pub(super) fn column(&self, name: &str) -> Option<&StringArray> {
        self.columns.iter().find(|(own, _)| own == name).map(|(_, cells)| cells)
    }

    /// The `cells` of the column `name`, as values of `data_type`.
    pub(super) fn typed(
        &self,
        name: &str,
        cells: &StringArray,
        data_type: &DataType,
    ) -> Result<ArrayRef> {
        let plain: ArrayRef = match data_type.is_numeric() {
            true => Arc::new(
                cells.iter().map(|cell| cell.map(with_decimal_point)).collect::<StringArray>(),
            ),
            false => Arc::new(cells.clone()),
        };
        let values = cast(&plain, data_type)?;
        let Some(row) = (0..cells.len()).find(|&row| cells.is_valid(row) && values.is_null(row))
        else {
            return Ok(values);
        };
        let expected = match data_type {
            DataType::Boolean => "true or false".into(),
            whole if whole.is_integer() => "a whole number".into(),
            number if number.is_numeric() => "a number".into(),
            other => other.to_string(),
        };
        let (line, cell) = (self.lines[row], cells.value(row));
        Err(Error::invalid(format!(
            "{}: line {line}: {name} must be {expected}, not '{cell}'",
            self.name
        )))
    }
}

/// A number without a decimal comma. Times and scores are not written with their digits in groups.
fn with_decimal_point(cell: &str) -> String {
    cell.replacen(',', ".", 1).replace('−', "-")
}
