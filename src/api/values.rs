//! Options' values as both front ends spell them, and the errors for bad ones.

use std::fmt::Display;
use std::time::Duration;

use crate::error::{Error, Result};
use crate::nn::Precision;

/// The flag of the option that Rust and Python call `name`.
pub fn flag(name: &str) -> String {
    format!("--{}", name.replace('_', "-"))
}

pub fn invalid_value(name: &str, value: impl Display, why: impl Display) -> Error {
    Error::invalid(format!("invalid value '{value}' for '{}': {why}", flag(name)))
}

/// Refuses the option `name` if any of the `others`, each with whether it is set, is set too.
pub fn refuse_with(name: &str, others: &[(&str, bool)]) -> Result<()> {
    let Some((other, _)) = others.iter().find(|(_, is_set)| *is_set) else { return Ok(()) };
    Err(Error::invalid(format!("'{}' cannot be used with '{}'", flag(name), flag(other))))
}

pub fn needs(name: &str, other: &str) -> Error {
    Error::invalid(format!("'{}' needs '{}'", flag(name), flag(other)))
}

pub fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.into(), value.into()))
        .ok_or("expected NAME=VALUE")
}

/// A split's name and size, as in `test=0.01` or `test=5h`, and whether that is in hours.
pub fn split(text: &str) -> Result<(String, f64, bool), &'static str> {
    let (name, size) = assignment(text)?;
    let size = size.trim().to_ascii_lowercase();
    let mut units = [("h", 1.0), ("min", 60.0), ("m", 60.0), ("s", 3600.0)].into_iter();
    let in_unit = units.find_map(|(unit, per_hour)| {
        Some(size.strip_suffix(unit)?.trim().parse::<f64>().ok()? / per_hour)
    });
    let number = in_unit
        .or(size.parse().ok())
        .ok_or("a weight is a number over 0, and a length is such as 5h or 30m")?;
    Ok((name, number, in_unit.is_some()))
}

pub fn duration(seconds: &str) -> Result<Duration, &'static str> {
    let duration =
        seconds.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.ok_or("expected a number of seconds")
}

/// The precision that `text` names, or `None` for `auto`.
pub fn precision(text: &str) -> Result<Option<Precision>> {
    Some(text).filter(|&text| text != "auto").map(str::parse).transpose()
}

/// The columns that `names` give to partition by. `none` stands for no column.
pub fn partition_columns(mut names: Vec<String>) -> Vec<String> {
    names.retain(|name| !matches!(name.as_str(), "none" | ""));
    names
}

/// The bytes in `512M`, `1.5G` or `4GiB`, all in powers of 1,024. (`bytesize` takes `M` for a million.)
pub fn size(text: &str) -> Result<usize, &'static str> {
    let text = text.to_ascii_uppercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let power = ["", "K", "M", "G", "T"]
        .iter()
        .position(|known| *known == unit.trim_end_matches(['B', 'I']));
    let bytes = number
        .trim()
        .parse::<f64>()
        .ok()
        .zip(power)
        .map(|(number, power)| (number * 1024_f64.powi(power as i32)) as usize);
    bytes.filter(|&bytes| bytes > 0).ok_or("expected a size such as 4G")
}
