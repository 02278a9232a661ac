//! CSV and TSV tables as people and spreadsheets save them.
//!
//! The header is the first line that names a known column, and it gives the dialect. The sniffer
//! `csv-nose` cannot be told those names. It misses the header of a table whose cells are all text,
//! takes a title for the header, skips the header and rows above a malformed row as a preamble, and
//! reads the unbalanced quotes of a TSV as quoting. The `csv` crate splits the rows that are quoted.

use itertools::Itertools;

use crate::error::Error;
use crate::sources::layouts::samples::is_audio;
use crate::sources::text_file::is_comment;

const DELIMITERS: [char; 4] = ['\t', ',', ';', '|'];
/// How many lines are searched for the header, since a title and notes may stand above it.
const LINES_ABOVE_HEADER: usize = 20;

/// A table's header, and the dialect that it shows.
pub struct Header {
    /// The first line below the header, from 0.
    body: usize,
    pub delimiter: char,
    is_quoted: bool,
    /// The columns' names, in lower case and with `_` for a space.
    pub names: Vec<String>,
}

impl Header {
    /// The first line of `text` that has one of the columns `wanted`.
    pub fn find(text: &str, wanted: &[&str]) -> Option<Self> {
        // A header may be marked as a comment, as NumPy marks it, but a comment may also list the columns.
        let mut lines = Self::candidates(text).sorted_by_key(|(_, content)| is_comment(content));
        lines.find_map(|(line, content)| {
            Some(Self::of(line, content))
                .filter(|header| header.names.iter().any(|name| wanted.contains(&name.as_str())))
        })
    }

    /// The header of a table whose columns are not known: its first line with several names, and none missing among
    /// them. Unless it `has_names`, that line is a row, and the columns are numbered.
    pub fn first(text: &str, has_names: bool) -> Option<Self> {
        let lines = Self::candidates(text)
            .filter(|(_, content)| !is_comment(content) && !content.starts_with("sep="));
        let lines = lines.map(|(line, content)| Self::of(line, content)).collect_vec();
        // A title has fewer cells than most lines, and spreadsheets fill its line with empty ones.
        let filled = |header: &Self| header.names.iter().filter(|name| !name.is_empty()).count();
        let usual = lines.iter().map(|line| (filled(line), line.delimiter)).counts();
        let ((width, delimiter), _) =
            usual.into_iter().max_by_key(|&(shape, count)| (count, shape))?;
        let header = lines
            .into_iter()
            .find(|line| width <= 1 || (line.delimiter == delimiter && filled(line) >= 2))?;
        let numbered = (0..header.names.len()).map(|at| format!("column{at}")).collect();
        Some(if has_names {
            header
        } else {
            Self { body: header.body - 1, names: numbered, ..header }
        })
    }

    /// The lines of `text` among which the header is, each with its position.
    fn candidates(text: &str) -> impl Iterator<Item = (usize, &str)> {
        text.lines()
            .enumerate()
            .filter(|(_, line)| !line.trim().is_empty())
            .take(LINES_ABOVE_HEADER)
    }

    /// `content`, which is this `line`, taken as a header.
    fn of(line: usize, content: &str) -> Self {
        // What stands between quotes separates nothing.
        let bare: String = content.split('"').step_by(2).collect();
        let commonest =
            DELIMITERS.into_iter().rev().max_by_key(|&delimiter| bare.matches(delimiter).count());
        let delimiter = commonest.filter(|&delimiter| bare.contains(delimiter)).unwrap_or(',');
        let name = |name: &str| {
            name.trim()
                .trim_start_matches('#')
                .trim()
                .trim_matches('"')
                .trim()
                .to_lowercase()
                .replace(' ', "_")
        };
        let is_quoted = delimiter != '\t' || content.starts_with('"');
        Self {
            body: line + 1,
            delimiter,
            is_quoted,
            names: content.split(delimiter).map(name).collect(),
        }
    }

    /// Like [`Self::rows`], for a table that is of no use unless all its rows can be read.
    pub fn sound_rows(&self, text: &str) -> crate::error::Result<Vec<(usize, Vec<String>)>> {
        let sound = |(line, cells): (usize, Result<_, String>)| match cells {
            Ok(cells) => Ok((line, cells)),
            Err(why) => Err(Error::data(format!("line {line}: {why}"))),
        };
        self.rows(text).into_iter().map(sound).collect()
    }

    /// The rows under this header, each with its line number and its cells or what is wrong with it.
    pub fn rows(&self, text: &str) -> Vec<(usize, Result<Vec<String>, String>)> {
        let lines = text.lines().collect_vec();
        let (mut rows, mut next) = (Vec::new(), self.body);
        while next < lines.len() {
            if is_comment(lines[next]) && !self.names_audio(lines[next]) {
                next += 1;
                continue;
            }
            let (cells, used) = self.split(&lines[next..]);
            let cells = cells.and_then(|mut cells| {
                while cells.len() > self.names.len() && cells.last().is_some_and(String::is_empty) {
                    cells.pop();
                }
                match cells.len() > self.names.len() {
                    true => Err(format!(
                        "{} cells under a header of {}; quote a cell that holds {:?}",
                        cells.len(),
                        self.names.len(),
                        self.delimiter
                    )),
                    false => Ok(cells),
                }
            });
            let is_blank_or_header = |cells: &Vec<String>| {
                cells.iter().all(String::is_empty)
                    || cells
                        .iter()
                        .map(|cell| cell.to_lowercase().replace(' ', "_"))
                        .eq(self.names.iter().cloned())
            };
            if !cells.as_ref().is_ok_and(is_blank_or_header) {
                rows.push((next + 1, cells));
            }
            next += used;
        }
        rows
    }

    fn names_audio(&self, line: &str) -> bool {
        line.split(self.delimiter).any(|cell| is_audio(cell.trim().trim_matches('"')))
    }

    /// The cells of the row that starts at `lines[0]`, and how many lines it takes.
    fn split(&self, lines: &[&str]) -> (Result<Vec<String>, String>, usize) {
        // Most TSVs, Common Voice's among them, do not quote, and their sentences have unbalanced quotes.
        // Nor do most tables with bars, which shows in a quote that does not close at the end of its cell.
        let cells = lines[0].split(self.delimiter).map(str::trim);
        let has_bare_quote = self.delimiter == '|'
            && cells.clone().count() == self.names.len()
            && cells.clone().any(|cell| cell.starts_with('"') && !cell.ends_with('"'));
        if !self.is_quoted || !lines[0].contains('"') || has_bare_quote {
            return (Ok(cells.map(unquote).collect()), 1);
        }
        // A quoted cell may go on over several lines, but never swallows a row.
        for used in (1..=lines.len().min(101))
            .take_while(|&used| used == 1 || !self.names_audio(lines[used - 1]))
        {
            // Unless a cell is left open, the line that is added here becomes a second record.
            let text = format!("{}\nend", lines[..used].join("\n"));
            let mut builder = csv::ReaderBuilder::new();
            let reader = builder
                .has_headers(false)
                .flexible(true)
                .delimiter(self.delimiter as u8)
                .from_reader(text.as_bytes());
            if let Some((Ok(record), _)) = reader.into_records().collect_tuple() {
                return (Ok(record.iter().map(|cell| cell.trim().into()).collect()), used);
            }
        }
        (Err("a quote is never closed; inside a quoted cell, write \" as \"\"".into()), 1)
    }
}

/// Undoes the quoting that a spreadsheet gives a cell with quotes in it. Anything else is as typed.
pub fn unquote(cell: &str) -> String {
    let inner = cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"'));
    match inner.filter(|inner| inner.contains("\"\"") && !inner.replace("\"\"", "").contains('"')) {
        Some(inner) => inner.replace("\"\"", "\""),
        None => cell.into(),
    }
}
