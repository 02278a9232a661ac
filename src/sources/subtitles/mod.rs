//! Texts with times: SRT, WebVTT and Praat's TextGrids.

mod cue;
mod srt_vtt;
mod textgrid;

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

pub use self::cue::Cue;
pub use self::srt_vtt::WORD_JOINER;
use crate::error::Result;

pub const SUFFIXES: [&str; 3] = [".srt", ".vtt", ".textgrid"];

/// The cues of a file with this `text`, in whichever of the formats that is.
pub fn parse(text: &str) -> Result<Vec<Cue>> {
    if textgrid::is_textgrid(text) { textgrid::parse(text) } else { srt_vtt::parse(text) }
}

/// What is said in `text`, a line for each cue, if it is subtitles. Of a TextGrid that is the first tier. Any other text stays as it is.
pub fn spoken_text(text: String) -> Result<String> {
    if !(textgrid::is_textgrid(&text) || srt_vtt::has_cues(&text)) {
        return Ok(text);
    }
    let cues = parse(&text)?;
    Ok(cues.iter().filter(|cue| cue.tier == cues[0].tier).map(|cue| &cue.text).join("\n"))
}

/// A file's `stem` without the language that downloaders and players put at its end, as in `talk.en-US`, and that language.
pub fn split_language(stem: &str) -> (&str, Option<&str>) {
    static TAGGED: LazyLock<Regex> = LazyLock::new(|| {
        // Any three letters would also take the end of `part.two`.
        let language = "[a-z]{2}|ara|chi|deu|dut|eng|fil|fra|fre|ger|hin|ita|jpn|kor|nld|pol|por|rus|spa|swe|tur|zho";
        Regex::new(&format!(r"^(.*?[^/])\.((?:{language})(?:[-_][A-Za-z0-9]{{2,4}}){{0,2}})(?:\.(?:forced|sdh|cc))?$")).expect("the pattern is valid")
    });
    TAGGED.captures(stem).map_or((stem, None), |found| {
        let [name, language] = found.extract().1;
        (name, Some(language))
    })
}

/// Whether the side `field` of a recording is its subtitles, as `srt` and `en.vtt` are.
pub fn is_field(field: &str) -> bool {
    field.len() <= 20 && matches!(field.rsplit('.').next(), Some("srt" | "vtt"))
}
