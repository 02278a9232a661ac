//! Numbers, dates and money as they are said in English.
//!
//! `text-processing-rs` reads each expression. Its own search for them in a sentence swallows the punctuation and
//! words around them, and it writes its other languages without their accents or scripts, so neither is used.

use std::ops::Range;

use text_processing_rs::tn::en::{
    cardinal, date, decimal, measure, money, ordinal, spell_digits, time,
};

/// The most words in an expression, as in `January 5, 2025`.
const LONGEST: usize = 3;
/// A number in this range that has no comma and no unit is read as a year.
const YEARS: Range<u32> = 1100..2100;

/// `text` with its numbers in words, and all else as it is. What has no known reading, such as `R2D2`, stays.
pub fn spell_out(text: &str) -> String {
    let (words, mut spelled, mut copied) = (words(text), String::new(), 0);
    for (at, first) in words.iter().enumerate() {
        if first.start < copied {
            continue;
        }
        // A word belongs to an expression only if it changes how that is read.
        let mut longest = None::<(usize, String)>;
        for last in words[at..].iter().take(LONGEST) {
            let reading = read(&text[first.start..last.end]);
            let is_new = |new: &String| longest.as_ref().is_none_or(|(_, old)| old != new);
            longest = reading.filter(is_new).map(|reading| (last.end, reading)).or(longest);
        }
        if let Some((end, mut reading)) = longest {
            if text[first.start..].starts_with(char::is_uppercase) {
                reading[..1].make_ascii_uppercase();
            }
            spelled.extend([&text[copied..first.start], &reading]);
            copied = end;
        }
    }
    spelled + &text[copied..]
}

/// Where the words of `text` are, without the punctuation around them.
fn words(text: &str) -> Vec<Range<usize>> {
    let is_punctuation = |c| ",.;:!?()[]{}\"'‘’“”«»…*_".contains(c);
    let core = |word: &str| {
        // The point of `.5` is part of it.
        let is_fraction =
            word.strip_prefix('.').is_some_and(|rest| rest.starts_with(char::is_numeric));
        let core = if is_fraction { word } else { word.trim_start_matches(is_punctuation) };
        let start = core.as_ptr().addr() - text.as_ptr().addr();
        start..start + core.trim_end_matches(is_punctuation).len()
    };
    text.split(|c: char| c.is_whitespace() || c == '—')
        .map(core)
        .filter(|core| !core.is_empty())
        .collect()
}

fn read(written: &str) -> Option<String> {
    let numbers = written.split(|c: char| !c.is_ascii_digit() && c != ',');
    let mut groups = numbers.flat_map(|number| number.trim_matches(',').split(',').skip(1));
    if !written.contains(|c: char| c.is_ascii_digit()) || groups.any(|group| group.len() != 3) {
        return None;
    } else if written.bytes().all(|byte| byte.is_ascii_digit()) {
        return match written.parse() {
            _ if written.starts_with('0') => Some(spell_digits(written)),
            Ok(year) if YEARS.contains(&year) => date::verbalize_year(year),
            _ => cardinal::parse(written),
        };
    } else if let [year, month, day] = written.split('-').collect::<Vec<_>>()[..]
        && year.len() == 4
    {
        return date::parse(&format!("{month}/{day}/{year}"));
    }
    // Only a date goes on past a comma, and only to its year.
    if let Some((_, rest)) = written.split_once(", ") {
        return date::parse(written)
            .filter(|_| rest.parse().is_ok_and(|year| YEARS.contains(&year)));
    }
    // `in` is an inch to the crate.
    let measure = |written: &str| measure::parse(written).filter(|_| !written.ends_with(" in"));
    [
        money::parse,
        measure,
        date::parse,
        time::parse,
        ordinal::parse,
        decimal::parse,
        cardinal::parse,
    ]
    .iter()
    .find_map(|parse| parse(written))
}

#[cfg(test)]
mod tests {
    use super::spell_out;

    #[test]
    fn expressions_are_read_and_all_around_them_stays() {
        for (written, said) in [
            (
                "It cost $5.50 on January 5, 2025.",
                "It cost five dollars and fifty cents on January fifth twenty twenty five.",
            ),
            (
                "In 1984, he had 3 cats (and 1,200 fish).",
                "In nineteen eighty four, he had three cats (and one thousand two hundred fish).",
            ),
            (
                "He paid £20. Then 7 left,\n  at 5 in the morning.",
                "He paid twenty pounds. Then seven left,\n  at five in the morning.",
            ),
            ("“Room 101,” she said—2 times.", "“Room one hundred one,” she said—two times."),
            (
                "On May 5, 20 people ran 10 km; 50% won.",
                "On May fifth, twenty people ran ten kilometers; fifty percent won.",
            ),
            (
                "Count 1, 2, 3 4. Agent 007 is 3.14 on the 2nd",
                "Count one, two, three four. Agent zero zero seven is three point one four on the second",
            ),
            (
                "At 10:30 on 2020-01-05, $2 million went.",
                "At ten thirty on january fifth twenty twenty, two million dollars went.",
            ),
            (
                "It was $5 more. 1500 kg. Take 2 a day",
                "It was five dollars more. one thousand five hundred kilograms. Take two a day",
            ),
            ("Dr. R2D2 has 3,5 of them", "Dr. R2D2 has 3,5 of them"),
        ] {
            assert_eq!(spell_out(written), said);
        }
    }
}
