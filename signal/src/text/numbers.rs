//! English numbers in words, as digits: `twenty one dollars` is `$21`, and `one oh one` is `101`.
//!
//! Error rates must compare with published ones, so this follows Whisper's normaliser, quirks included.
//! A general crate for numbers in words would give other results.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::replacements::{Replacements, pattern};

const UNITS: [&str; 19] = [
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
    "thirteen",
    "fourteen",
    "fifteen",
    "sixteen",
    "seventeen",
    "eighteen",
    "nineteen",
];
const TENS: [&str; 8] =
    ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"];
const SCALES: [&str; 12] = [
    "hundred",
    "thousand",
    "million",
    "billion",
    "trillion",
    "quadrillion",
    "quintillion",
    "sextillion",
    "septillion",
    "octillion",
    "nonillion",
    "decillion",
];

#[derive(Clone, Copy, PartialEq)]
enum Word {
    /// A number that is already in digits, perhaps after a currency sign.
    Figure,
    Zero,
    /// A part of a number. With an ending, as in `third` and `sixties`, it is the last.
    Part(Part, &'static str),
    Sign(char),
    Currency(char),
    Percent,
    Per,
    And,
    Repeat(usize),
    Point,
    Other,
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    /// A number under twenty.
    Unit(u128),
    Tens(u128),
    Scale(u128),
}

impl Part {
    fn named(name: &str) -> Option<Self> {
        let position =
            |names: &[&str]| names.iter().position(|known| *known == name).map(|n| n as u32);
        let unit = position(&UNITS).map(|n| Self::Unit(u128::from(n) + 1));
        let tens = || position(&TENS).map(|n| Self::Tens(10 * (u128::from(n) + 2)));
        unit.or_else(tens)
            .or_else(|| position(&SCALES).map(|n| Self::Scale(1000_u128.pow(n).max(100))))
    }

    /// The part that `word` is the plural or the ordinal of, and the ending that it has in digits.
    fn inflected(word: &str) -> Option<(Self, &'static str)> {
        let unit = |value, ending| Some((Self::Unit(value), ending));
        let regular = |suffix: &str, stem_end: &str, ending| {
            Some((Self::named(&format!("{}{stem_end}", word.strip_suffix(suffix)?))?, ending))
        };
        match word {
            "zeroth" => unit(0, "th"),
            "first" => unit(1, "st"),
            "second" => unit(2, "nd"),
            "third" => unit(3, "rd"),
            "fifth" => unit(5, "th"),
            "sixes" => unit(6, "s"),
            "eighth" => unit(8, "th"),
            "twelfth" => unit(12, "th"),
            _ => [("s", "", "s"), ("th", "", "th"), ("ies", "y", "s"), ("ieth", "y", "th")]
                .into_iter()
                .find_map(|(suffix, stem_end, ending)| regular(suffix, stem_end, ending)),
        }
    }
}

impl Word {
    fn of(word: &str) -> Self {
        match word {
            "o" | "oh" | "zero" => Self::Zero,
            "minus" | "negative" => Self::Sign('-'),
            "plus" | "positive" => Self::Sign('+'),
            "dollar" | "dollars" => Self::Currency('$'),
            "cent" | "cents" => Self::Currency('¢'),
            "euro" | "euros" => Self::Currency('€'),
            "pound" | "pounds" => Self::Currency('£'),
            "percent" => Self::Percent,
            "per" => Self::Per,
            "and" => Self::And,
            "double" => Self::Repeat(2),
            "triple" => Self::Repeat(3),
            "point" => Self::Point,
            _ if decimal(split_sign(word).1).is_some() => Self::Figure,
            _ => Part::named(word)
                .map(|part| (part, ""))
                .or_else(|| Part::inflected(word))
                .map_or(Self::Other, |(part, ending)| Self::Part(part, ending)),
        }
    }

    /// Whether the word can follow a decimal point.
    fn is_digits(self) -> bool {
        matches!(self, Self::Zero | Self::Part(Part::Unit(_) | Part::Tens(_), ""))
    }
}

fn split_sign(word: &str) -> (Option<char>, &str) {
    let digits = word.strip_prefix(['$', '¢', '€', '£']);
    (digits.and(word.chars().next()), digits.unwrap_or(word))
}

/// The digits before and after the point, if `text` is a plain number.
fn decimal(text: &str) -> Option<(&str, &str)> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    (is_digits(whole) && is_digits(fraction)).then_some((whole, fraction))
}

/// `digits` times `scale`, if that is a whole number.
fn scaled(digits: &str, scale: u128) -> Option<u128> {
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let product = format!("{whole}{fraction}").parse::<u128>().ok()?.checked_mul(scale)?;
    let divisor = 10_u128.checked_pow(fraction.len() as u32)?;
    product.is_multiple_of(divisor).then_some(product / divisor)
}

/// The number that is being read.
#[derive(Default)]
enum Pending {
    #[default]
    Nothing,
    /// A value that further parts are added to.
    Sum(u128),
    /// Digits that further parts are written after.
    Digits(String),
}

#[derive(Default)]
struct NumberParser {
    output: Vec<String>,
    sign: Option<char>,
    pending: Pending,
}

impl NumberParser {
    fn digits(&mut self) -> String {
        match std::mem::take(&mut self.pending) {
            Pending::Nothing => String::new(),
            Pending::Sum(sum) => sum.to_string(),
            Pending::Digits(digits) => digits,
        }
    }

    fn is_pending(&self) -> bool {
        !matches!(self.pending, Pending::Nothing)
    }

    fn append(&mut self, more: &str) {
        self.pending = Pending::Digits(self.digits() + more);
    }

    fn close(&mut self, ending: &str) {
        if self.is_pending() {
            let number = self.digits() + ending;
            self.emit(&number);
        }
    }

    fn emit(&mut self, word: &str) {
        self.close("");
        self.output.push(self.sign.take().into_iter().chain(word.chars()).collect());
    }

    fn figure(&mut self, word: &str) {
        if matches!(&self.pending, Pending::Digits(digits) if digits.ends_with('.')) {
            return self.append(word);
        }
        self.close("");
        let (sign, digits) = split_sign(word);
        self.sign = sign.or(self.sign);
        self.pending =
            scaled(digits, 1).map_or_else(|| Pending::Digits(digits.into()), Pending::Sum);
    }

    /// A part goes into the empty places of a sum, and otherwise after it: `nineteen eighty` is 1980.
    fn part(&mut self, part: Part, before: Word) {
        let follows_unit = matches!(before, Word::Part(Part::Unit(_), ""));
        match (part, &mut self.pending) {
            (Part::Unit(value) | Part::Tens(value) | Part::Scale(value), Pending::Nothing) => {
                self.pending = Pending::Sum(value)
            }
            (Part::Unit(value @ ..10), Pending::Digits(digits))
                if matches!(before, Word::Part(Part::Tens(_), "")) =>
            {
                digits.pop();
                self.append(&value.to_string());
            }
            (Part::Unit(value), Pending::Sum(sum))
                if !follows_unit && sum.is_multiple_of(if value < 10 { 10 } else { 100 }) =>
            {
                *sum = sum.saturating_add(value);
            }
            (Part::Tens(value), Pending::Sum(sum)) if sum.is_multiple_of(100) => {
                *sum = sum.saturating_add(value)
            }
            (Part::Unit(value) | Part::Tens(value), _) => self.append(&value.to_string()),
            (Part::Scale(scale), Pending::Sum(sum)) => {
                *sum = (*sum / 1000 * 1000).saturating_add(*sum % 1000 * scale)
            }
            (Part::Scale(scale), Pending::Digits(digits)) => {
                let product = scaled(digits, scale);
                if product.is_none() {
                    self.close("");
                }
                self.pending = Pending::Sum(product.unwrap_or(scale));
            }
        }
    }

    /// Reads the word `text`, and returns whether it has consumed the `next` word too.
    fn read(&mut self, before: Word, text: &str, next: &str) -> bool {
        let after = Word::of(next);
        let leads_on = after != Word::Other && split_sign(next).0.is_none();
        match (Word::of(text), after) {
            (Word::Figure, _) => self.figure(text),
            (Word::Zero, _) => self.append("0"),
            (Word::Part(part, ending), _) => {
                self.part(part, before);
                if !ending.is_empty() {
                    self.close(ending);
                }
            }
            (Word::Sign(sign), _) if leads_on => {
                self.close("");
                self.sign = Some(sign);
            }
            (Word::Currency(sign), _) if self.is_pending() => {
                self.sign = Some(sign);
                self.close("");
            }
            (Word::Percent, _) if self.is_pending() => self.close("%"),
            (Word::Per, _) if self.is_pending() && next == "cent" => {
                self.close("%");
                return true;
            }
            (Word::And, _) if leads_on && matches!(before, Word::Part(Part::Scale(_), "")) => {}
            (Word::Repeat(times), Word::Zero | Word::Part(Part::Unit(_), "")) => {
                let digit = if let Word::Part(Part::Unit(value), _) = after { value } else { 0 };
                self.append(&digit.to_string().repeat(times));
                return true;
            }
            (Word::Point, _) if leads_on && (after.is_digits() || after == Word::Figure) => {
                self.append(".")
            }
            // Whisper's normaliser loses the word here, and scores are to compare with its own.
            (Word::Point, _) if leads_on => {}
            _ => self.emit(text),
        }
        false
    }
}

/// `text`, which is in lower case, with its numbers in digits.
pub fn in_digits(text: &str) -> String {
    static HALF: LazyLock<Regex> = LazyLock::new(|| pattern(r"(\S+)\s+and\s+a\s+half\b"));
    static CENTS: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"([€£$][0-9]+) (?:and )?¢([0-9]{1,2})\b"));
    static SPACES: LazyLock<Replacements> = LazyLock::new(|| {
        Replacements::new([
            ("([a-z])([0-9])", "$1 $2"),
            ("([0-9])([a-z])", "$1 $2"),
            (r"([0-9])\s+(s|st|nd|rd|th)\b", "$1$2"),
        ])
    });
    static LAST: LazyLock<Replacements> = LazyLock::new(|| {
        Replacements::new([(r"[€£$]0\.0?([0-9]{1,2})\b", "¢$1"), (r"\b1(s?)\b", "one$1")])
    });

    let text = HALF.replace_all(text, |found: &Captures<'_>| match Word::of(&found[1]) {
        word if word.is_digits() || matches!(word, Word::Part(_, "")) => {
            format!("{} point five", &found[1])
        }
        _ => found[0].into(),
    });
    let text = SPACES.apply(text.into());
    let (mut parser, mut before) = (NumberParser::default(), Word::Other);
    let mut words = text.split_whitespace().peekable();
    while let Some(word) = words.next() {
        let took_next = parser.read(before, word, words.peek().unwrap_or(&""));
        before = Word::of(words.next_if(|_| took_next).unwrap_or(word));
    }
    parser.close("");
    let text = parser.output.join(" ");
    LAST.apply(
        CENTS
            .replace_all(&text, |found: &Captures<'_>| format!("{}.{:0>2}", &found[1], &found[2]))
            .into(),
    )
}
