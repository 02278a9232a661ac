//! Expanding `{a,b}` and `{000..012}`, as a shell does.
//!
//! `globset` only matches braces against names that are listed. These need no listing, so they work
//! on a web server.

use itertools::Itertools;

const MAX_NAMES: usize = 1_000_000;
const MAX_BRACES: usize = 64;
const MAX_BYTES: usize = 256 << 20;

/// The names that `pattern` stands for, or the limit that it is beyond. They are counted before
/// they are made.
pub fn expand(pattern: &str) -> Result<Vec<String>, String> {
    if pattern.matches('{').count() > MAX_BRACES {
        return Err(format!("{MAX_BRACES} braces"));
    }
    let (mut parts, mut rest, mut count) = (Vec::new(), pattern, 1);
    while let Some((before, choices, after)) = first_group(rest) {
        let mut part = Vec::new();
        for choice in choices {
            match choice.contains('{') {
                true => part.extend(expand(&choice)?),
                false => part.push(choice),
            }
            if count * part.len() > MAX_NAMES {
                return Err(format!("{MAX_NAMES} names"));
            }
        }
        (rest, count) = (after, count * part.len());
        parts.extend([vec![before.into()], part]);
    }
    parts.push(vec![rest.into()]);
    let longest: usize = parts.iter().filter_map(|part| part.iter().map(String::len).max()).sum();
    if count * longest > MAX_BYTES {
        return Err(format!("{} MiB of names", MAX_BYTES >> 20));
    }
    let names = parts.iter().map(|part| part.iter().map(String::as_str)).multi_cartesian_product();
    Ok(names.map(|pieces| pieces.concat()).collect())
}

/// The first brace group that offers a choice, with the text around it.
fn first_group(pattern: &str) -> Option<(&str, Vec<String>, &str)> {
    pattern.match_indices('{').find_map(|(open, _)| {
        let (mut depth, mut cuts) = (0, vec![open]);
        for (at, character) in pattern[open..].char_indices().map(|(at, c)| (open + at, c)) {
            match character {
                '{' => depth += 1,
                ',' if depth == 1 => cuts.push(at),
                '}' if depth > 1 => depth -= 1,
                '}' => {
                    cuts.push(at);
                    let choices: Vec<String> =
                        cuts.windows(2).map(|cut| pattern[cut[0] + 1..cut[1]].into()).collect();
                    let choices = if choices.len() > 1 { choices } else { numbers(&choices[0])? };
                    return Some((&pattern[..open], choices, &pattern[at + 1..]));
                }
                _ => {}
            }
        }
        None
    })
}

/// The numbers of the range `first..last`, inclusive, with any zero padding kept. Stops just past the limit.
fn numbers(range: &str) -> Option<Vec<String>> {
    let (first, last) = range.split_once("..")?;
    let padded = [first, last].iter().any(|end| end.len() > 1 && end.starts_with('0'));
    let width =
        Some(if padded { first.len().max(last.len()) } else { 0 }).filter(|&width| width <= 20)?;
    let (first, last): (u64, u64) = (first.parse().ok()?, last.parse().ok()?);
    Some(
        (first.min(last)..=first.max(last))
            .take(MAX_NAMES + 1)
            .map(|n| format!("{n:0width$}"))
            .collect(),
    )
}
