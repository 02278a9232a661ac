use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use itertools::{Itertools, izip};

use super::match_text::{MATCH_TEXT, indexed, milliseconds, name, rules, texts};
use super::values::{floats, integers, lengths, lists, segments, structure};
use super::words::{self, Word};
use crate::align::{Sentence, sentences};
use crate::error::{About, Error, Result};
use crate::query::engine::Engine;
use crate::query::options::Options;
use crate::query::udf::{Body, Function, Kernel};
use crate::segments::{Segment, joined};

const NAME: &str = "cut_sentences";

pub const CUT_SENTENCES: Function = Function {
    name: NAME,
    syntax: "cut_sentences(words, text, speech [, options])",
    description: "Cuts the `words` that `transcribe` heard into [clips to train on](curate.md#clips), at the ends of their \
        sentences and only in the pauses of the `speech` that `vad` found. Gives a list of `{i, imax, tstart, tend, words, heard, \
        given, unheard, flaw}`, made for `unnest`. `given` is the clip's part of `text`, which may be NULL. `unheard` is its seconds of \
        speech that no word is near. `flaw` is `no_words`, `too_short`, `too_long` or NULL.",
    example: "SELECT unnest(cut_sentences(transcribe(audio, {timestamps: 'words'})['words'], NULL, vad(audio))) AS clip\nFROM read_audio('corpus')",
    returns: || column(&[]).data_type().clone(),
    body: Body::Pure(bind),
    ..MATCH_TEXT
};

/// A recording's clips, each with its words.
type Clips = Vec<(Sentence, Vec<Word>)>;

fn bind(options: &Options, engine: &Arc<Engine>) -> Result<Kernel> {
    let (rules, engine) = (rules(NAME, options)?, Arc::clone(engine));
    Ok(Box::new(move |columns| {
        let row = |(words, text, speech): (Option<ArrayRef>, Option<&[u8]>, Option<ArrayRef>)| {
            let Some((words, speech)) = words.zip(speech) else { return Ok(None) };
            let given = text.map(|text| indexed(text, &engine)).transpose().about(NAME)?;
            let (words, speech) = (Word::list(NAME, &words)?, joined(segments(NAME, &speech)?));
            let heard = words.iter().map(Word::heard).collect_vec();
            let clips = sentences(&heard, &speech, given.as_deref(), &rules).into_iter();
            Ok::<_, Error>(Some(clips.map(|clip| with_words(clip, &words)).collect()))
        };
        let (words, speech) = (columns[0].as_list::<i32>(), columns[2].as_list::<i32>());
        let texts = texts(&columns[1])?;
        let rows = izip!(words.iter(), &texts, speech.iter());
        Ok(column(&rows.map(row).collect::<Result<Vec<_>>>()?))
    }))
}

/// `clip`, and its own of all the `words`. A recogniser counts some of a pause as part of a word, and that is left out.
fn with_words(mut clip: Sentence, words: &[Word]) -> (Sentence, Vec<Word>) {
    let [start, end] = [clip.seconds.start, clip.seconds.end].map(milliseconds);
    let within = |word: &Word| {
        let span = Segment {
            start: word.span.start.clamp(start, end),
            end: word.span.end.clamp(start, end),
        };
        Word { span, ..word.clone() }
    };
    let own = words[clip.words.clone()].iter().map(within).collect();
    clip.seconds = Segment { start, end };
    (clip, own)
}

fn column(rows: &[Option<Clips>]) -> ArrayRef {
    let recordings = || rows.iter().flatten();
    let clips = || recordings().flatten().map(|(clip, _)| clip);
    let texts = |of: fn(&Sentence) -> Option<&str>| -> ArrayRef {
        Arc::new(clips().map(of).collect::<StringArray>())
    };
    let words = structure(words::fields(recordings().flatten().flat_map(|(_, words)| words)));
    let items = structure([
        ("i", integers(recordings().flat_map(|clips| 0..clips.len()))),
        ("imax", integers(recordings().flat_map(|clips| clips.iter().map(|_| clips.len() - 1)))),
        ("tstart", floats(clips().map(|clip| clip.seconds.start))),
        ("tend", floats(clips().map(|clip| clip.seconds.end))),
        ("words", lists(words, &clips().map(|clip| Some(clip.words.len())).collect_vec())),
        ("heard", texts(|clip| Some(&clip.heard))),
        ("given", texts(|clip| clip.given.as_deref())),
        ("unheard", floats(clips().map(|clip| milliseconds(clip.unheard)))),
        ("flaw", texts(|clip| clip.flaw.map(name))),
    ]);
    lists(items, &lengths(rows))
}
