//! What `fuzz/` feeds arbitrary bytes to: the parsers that earrow has of its own. Any error is
//! fine. A panic, a hang or a huge allocation is a finding.

use std::fs;
use std::io::Cursor;
use std::sync::{Arc, LazyLock};

use itertools::Itertools;

use crate::align::{ClipRules, Frames, HeardWord, Source, force};
use crate::audio::{Decoder, Timeline};
use crate::budget::Budget;
use crate::error::{Result, catch_panic};
use crate::jobs::Recipe;
use crate::segments::Segment;
use crate::sources::columns::Projection;
use crate::sources::layouts::{BUILT_IN, Corpus, Layouts};
use crate::sources::record::{Cell, read_fitting};
use crate::sources::{Resolver, lists, npy, subtitles};
use crate::storage::{TreePath, braces};
use crate::text::{English, basic, longest_loop};

/// The target called `name`.
pub fn target(name: &str) -> Option<fn(&[u8])> {
    Some(match name {
        "audio" => |bytes| drop(catch_panic(|| audio(bytes))),
        "shard" => |bytes| drop((npy::parse(bytes, 1 << 28), read_folder([("x.tar", bytes)]))),
        "manifest" => |bytes| drop(read_folder(bytes.split(|&byte| byte == 0x0C).filter_map(file))),
        "text" => |bytes| text(&String::from_utf8_lossy(bytes)),
        "align" => |bytes| align(&String::from_utf8_lossy(bytes)),
        _ => return None,
    })
}

fn audio(bytes: &[u8]) -> crate::audio::Result<()> {
    let open = || Decoder::open(Cursor::new(bytes.to_vec()), Timeline::Played);
    let _ = open()?.count_frames();
    // A few bytes can rightly be hours of silence.
    let (mut decoder, mut samples) = (open()?, 0);
    while let Some(block) = decoder.next_block()?.filter(|_| samples < 1 << 20) {
        samples += block.samples.len();
    }
    Ok(())
}

/// Splits `bytes` into a file's name, which is the first line, and its content.
fn file(bytes: &[u8]) -> Option<(&str, &[u8])> {
    let (name, content) = bytes.split_at(bytes.iter().position(|&byte| byte == b'\n')?);
    let name = str::from_utf8(name).ok().filter(|name| !name.contains(['/', '\\']))?;
    Some((name, &content[1..]))
}

/// Reads `files` as a corpus, all but the audio files that its manifests name, which may be anywhere.
fn read_folder<'a>(files: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Result<()> {
    let folder = tempfile::tempdir()?;
    files.into_iter().try_for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes))?;
    fs::write(folder.path().join("a.wav"), "")?;
    let inputs = [folder.path().display().to_string()];
    let resolver = Arc::new(Resolver::new(Budget(1 << 30)));
    let layouts = Layouts { known: BUILT_IN.into(), outputs: Vec::new() };
    let _ = lists::read_rttm(&inputs, &layouts, &resolver);

    let corpus = Corpus::find(&inputs, &layouts, None, &resolver)?;
    let columns = Projection::new(&corpus.recordings_schema(&resolver)?, None)?;
    for shard in corpus.shards() {
        let mut entries: Vec<_> = shard.entries(&resolver, &columns.wanted())?.try_collect()?;
        for entry in &mut entries {
            entry.cells.retain(|(_, cell)| {
                matches!(cell, Cell::Side { .. })
                    || !matches!(cell.file(), Some(TreePath::Stored(_)))
            });
        }
        columns.batch(&read_fitting(
            &entries,
            shard.name(),
            &columns.wanted(),
            &resolver,
            1 << 28,
        )?)?;
    }
    Ok(())
}

fn text(text: &str) {
    static ENGLISH: LazyLock<English> = LazyLock::new(|| English::new(Default::default()));
    let _ = (ENGLISH.normalize(text), basic(text), longest_loop(text), braces::expand(text));
    let _ = Recipe::parse("fuzz", text, false).and_then(|recipe| {
        recipe.bind(&recipe.values(&[])?, &["x"], &arrow::datatypes::Schema::empty())
    });
}

/// Reads `text` as subtitles. Then it aligns what is before a form feed with a reading of what is after it, which pauses at each `|`.
fn align(text: &str) {
    let _ = subtitles::parse(text);
    let (book, said) = text.split_once('\x0C').unwrap_or((text, text));
    let word = |(n, text): (u32, _)| HeardWord {
        text,
        seconds: Segment { start: n.into(), end: (n + 1).into() },
    };
    let words = (0..).zip(said.split(' ')).filter(|(_, text)| *text != "|").map(word).collect_vec();
    let runs = words.chunk_by(|a, b| a.seconds.end == b.seconds.start);
    let speech = runs.map(|run| Segment { end: run[run.len() - 1].seconds.end, ..run[0].seconds });
    let rules = ClipRules { min_seconds: 2.0, max_seconds: 9.0 };
    Source::new(book.into()).clips(&words, &speech.collect_vec(), &rules);
    let (frames, alphabet) = Frames::of_words(&words, book);
    force(book, &frames, &alphabet, words.len() as f64, true);
}
