//! A checkpoint's tokens: the words that they spell, and the languages that they are for.

use std::collections::HashMap;
use std::ops::Range;

use itertools::Itertools;
use serde::Deserialize;

use super::decode::Emission;
use crate::align::Alphabet;
use crate::error::{Error, Result};
use crate::models::asr::languages;
use crate::models::asr::words::Word;
use crate::nn::Checkpoint;

/// SentencePiece's mark before a word.
const SPACE: char = '▁';
/// The languages of parakeet-tdt-0.6b-v3, from its model card.
const EUROPEAN: &str = "bg cs da de el en es et fi fr hr hu it lt lv mt nl pl pt ro ru sk sl sv uk";
/// Two tokens, and their ids, by which that model's vocabulary is known in any copy or fine-tune.
const EUROPEAN_TOKENS: [(&str, u32); 2] = [("<|predict_lang|>", 22), ("Œ", 8191)];

pub struct Vocabulary {
    /// What each token writes, with a space if it starts a word. Control tokens write nothing.
    pieces: Vec<String>,
    /// The token that writes each piece, by that piece in lower case.
    tokens: HashMap<String, usize>,
    blank: usize,
    /// The codes of the languages that the model knows, if the checkpoint tells.
    pub languages: Option<Vec<String>>,
}

impl Vocabulary {
    /// Reads the vocabulary of a model of `size` tokens.
    pub fn load(checkpoint: &Checkpoint, size: usize, blank: usize) -> Result<Self> {
        let bad = |cause: &dyn std::fmt::Display| {
            Error::invalid(format!("the tokenizer of {}: {cause}", checkpoint.name()))
        };
        let tokenizer = tokenizers::Tokenizer::from_file(checkpoint.file("tokenizer.json")?);
        let tokenizer = tokenizer.map_err(|error| bad(&error))?;
        // The blank may be left out.
        if !(0..=1).any(|blank| tokenizer.get_vocab_size(true) + blank == size) {
            return Err(bad(&format_args!("it is not for a model of {size} tokens")));
        }
        let is_control = |piece: &str| {
            piece.starts_with("<|") || tokenizer.get_added_vocabulary().is_special_token(piece)
        };
        let piece = |id| tokenizer.id_to_token(id as u32).filter(|piece| !is_control(piece));
        let pieces: Vec<String> =
            (0..size).map(|id| piece(id).unwrap_or_default().replace(SPACE, " ")).collect();

        let is_european =
            EUROPEAN_TOKENS.iter().all(|&(piece, id)| tokenizer.token_to_id(piece) == Some(id));
        let mut letters =
            pieces.iter().flat_map(|piece| piece.chars()).filter(|c| c.is_alphabetic());
        let usual = match is_european {
            true => Some(EUROPEAN),
            false => letters.all(|letter| letter.is_ascii()).then_some("en"),
        };
        let usual = usual.map(|codes| codes.split(' ').map(String::from).collect());
        Ok(Self::new(pieces, blank, declared_languages(checkpoint)?.or(usual)))
    }

    fn new(pieces: Vec<String>, blank: usize, languages: Option<Vec<String>>) -> Self {
        // A piece in lower case replaces the same one with a capital.
        let ranked =
            pieces.iter().enumerate().sorted_by_key(|(_, piece)| **piece == piece.to_lowercase());
        let tokens = ranked.map(|(token, piece)| (piece.to_lowercase(), token)).collect();
        Self { pieces, tokens, blank, languages }
    }

    /// The words of `emissions`, with their spans in samples. The frames are `hop` apart, and start with `clip`.
    ///
    /// Punctuation joins its word, and counts for neither its time nor its probability. A word of no
    /// duration is given a frame, as far as the next word leaves room.
    pub fn words(&self, emissions: &[Emission], hop: usize, clip: Range<usize>) -> Vec<Word> {
        let sample = |frame: usize| clip.end.min(clip.start + frame * hop);
        let piece = |heard: &Emission| &self.pieces[heard.token];
        let mut words: Vec<Word> = Vec::new();
        for tokens in emissions.chunk_by(|_, next| !piece(next).starts_with(' ')) {
            let text: String = tokens.iter().flat_map(|heard| piece(heard).split(' ')).collect();
            let is_spoken = |heard: &&Emission| piece(heard).chars().any(char::is_alphanumeric);
            let mut spoken: Vec<_> = tokens.iter().filter(is_spoken).collect();
            if text.is_empty() {
                continue;
            } else if spoken.is_empty() {
                spoken.extend(tokens);
            }
            let (first, last) = (tokens[0].frames.start, &spoken[spoken.len() - 1].frames);
            let span = sample(first)..sample(last.end.max(last.start + 1));
            if let Some(before) = words.last_mut() {
                before.span.end = before.span.end.min(span.start);
            }
            words.push(Word {
                text,
                span,
                logprobs: spoken.iter().map(|heard| heard.logprob).collect(),
            });
        }
        words
    }
}

impl Alphabet for Vocabulary {
    fn size(&self) -> usize {
        self.pieces.len()
    }

    fn blank(&self) -> usize {
        self.blank
    }

    fn piece(&self, token: usize) -> &str {
        self.pieces.get(token).map_or("", String::as_str)
    }

    /// Byte-pair encoding as SentencePiece does it: of all neighbours that make a piece, those with the earliest one merge.
    fn spell(&self, word: &str) -> Option<Vec<usize>> {
        /// More letters than any word has. Merging takes time in the square of them.
        const LONGEST: usize = 100;
        let mut pieces = format!(" {word}").chars().map(String::from).collect_vec();
        let merged = |pair: &[String]| self.tokens.get(&pair.concat()).copied();
        while pieces.len() <= LONGEST
            && let Some((_, at)) =
                pieces.windows(2).zip(0..).filter_map(|(pair, at)| Some((merged(pair)?, at))).min()
        {
            let second = pieces.remove(at + 1);
            pieces[at] += &second;
        }
        pieces.iter().map(|piece| self.tokens.get(piece).copied()).collect()
    }
}

/// The `language` of `generation_config.json`, by which a fine-tune says what it is for.
fn declared_languages(checkpoint: &Checkpoint) -> Result<Option<Vec<String>>> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Tags {
        One(String),
        Several(Vec<String>),
    }
    #[derive(Deserialize)]
    struct Generation {
        language: Option<Tags>,
    }
    let generation: Option<Generation> = checkpoint.optional_json("generation_config.json")?;
    Ok(generation.and_then(|generation| generation.language).map(|tags| match tags {
        Tags::One(tag) => vec![languages::code(&tag)],
        Tags::Several(tags) => tags.iter().map(|tag| languages::code(tag)).collect(),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn punctuation_joins_its_word_and_takes_no_time() {
        let pieces = [" Hel", "lo", ",", " ", "4", "", " a"].map(String::from).into();
        let heard =
            [(0, 1..2), (1, 2..4), (2, 7..9), (6, 9..9), (3, 9..10), (4, 10..10), (5, 10..14)];
        let heard =
            heard.map(|(token, frames)| Emission { token, logprob: -(token as f32), frames });
        let words = Vocabulary::new(pieces, 5, None).words(&heard, 10, 1000..1105);
        let word = |text: &str, span, logprobs: &[f32]| Word {
            text: text.into(),
            span,
            logprobs: logprobs.into(),
        };
        let expected = [
            word("Hello,", 1010..1040, &[0.0, -1.0]),
            word("a", 1090..1090, &[-6.0]),
            word("4", 1090..1105, &[-4.0]),
        ];
        assert_eq!(words, expected);
    }
}
