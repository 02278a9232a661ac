//! Batches of raw samples, for tools that take a model's input from files.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::fs::File;
use std::io::{BufWriter, Write};

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float32Type};
use itertools::Itertools;

use super::format::{FileFormat, Split, SplitWriter};
use super::rows::{ExportRow, SpilledRows};
use super::sample::Sample;
use crate::error::{Error, Result};

/// The `tensors` format. Its rows have the samples first, and then perhaps a text.
pub struct Tensors {
    batch_size: usize,
    has_folders: bool,
    /// Each split's names and texts, in the order in which they are written.
    splits: BTreeMap<String, Vec<(String, String)>>,
}

impl Tensors {
    /// Refuses rows of unequal length, which a reader could not tell apart.
    pub fn new(rows: &SpilledRows, order: &[usize], batch_size: usize) -> Result<Self> {
        let (mut splits, mut first) = (BTreeMap::<_, Vec<_>>::new(), None);
        for &row in order {
            let ExportRow { name, fields, .. } = rows.get(row)?;
            let len = samples(&name, fields.column(0))?.len();
            let (other, expected) = first.get_or_insert_with(|| (name.clone(), len));
            if len != *expected {
                return Err(Error::invalid(format!(
                    "{name} has {len} samples and {other} has {expected}; use pad_samples, or the recipe wav2vec2"
                )));
            }
            let text =
                fields.columns().get(1).map(|text| cast(text, &DataType::Utf8)).transpose()?;
            let text = text.iter().flat_map(|text| text.as_string::<i32>().iter().flatten());
            let line = text.flat_map(str::split_whitespace).join(" ");
            splits.entry(rows.splits[rows.split(row)].clone()).or_default().push((name, line));
        }
        Ok(Self { batch_size, has_folders: rows.splits.len() > 1, splits })
    }

    fn place(&self, split: &str, name: String) -> String {
        if self.has_folders { format!("{split}/{name}") } else { name }
    }
}

fn samples(name: &str, column: &ArrayRef) -> Result<ArrayRef> {
    let list = cast(column, &DataType::new_list(DataType::Float32, true))?;
    let values =
        list.as_list::<i32>().iter().next().flatten().filter(|values| values.null_count() == 0);
    values.ok_or_else(|| {
        Error::invalid(format!("{name} has NULL for samples; leave it out with --where"))
    })
}

impl FileFormat for Tensors {
    fn path(&self, split: &str, index: usize, _: usize) -> String {
        self.place(split, format!("batch_{index}.bin"))
    }

    fn begin(&self, file: File) -> Result<Box<dyn SplitWriter>> {
        Ok(Box::new(BatchFile { file: BufWriter::new(file), room: self.batch_size }))
    }

    fn descriptions(&self, _: &[Split]) -> Vec<(String, String)> {
        let describe = |(split, rows): (&String, &Vec<(String, String)>)| {
            let batches = rows.chunks(self.batch_size).enumerate();
            let names = batches.map(|(n, batch)| {
                (format!("batch_{n}"), batch.iter().map(|(name, _)| &**name).collect())
            });
            let texts = rows.iter().fold(String::new(), |mut lines, (name, text)| {
                let _ = writeln!(lines, "{name} {text}");
                lines
            });
            let map = format!("batch_i_filename_map_bs{}.json", self.batch_size);
            [
                (self.place(split, "ground_truth_texts.txt".into()), texts),
                (self.place(split, map), serde_json::Value::Object(names.collect()).to_string()),
            ]
        };
        self.splits.iter().flat_map(describe).collect()
    }
}

struct BatchFile {
    file: BufWriter<File>,
    room: usize,
}

impl SplitWriter for BatchFile {
    fn has_room(&self, _: &Sample, _: u64) -> Result<bool> {
        Ok(self.room > 0)
    }

    fn write(&mut self, sample: Sample) -> Result<()> {
        self.room -= 1;
        let values = samples(&sample.name, sample.fields.column(0))?;
        let bytes =
            values.as_primitive::<Float32Type>().values().iter().flat_map(|x| x.to_le_bytes());
        Ok(self.file.write_all(&bytes.collect_vec())?)
    }

    fn finish(self: Box<Self>) -> Result<File> {
        Ok(self.file.into_inner().map_err(std::io::IntoInnerError::into_error)?)
    }
}
