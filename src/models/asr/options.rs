//! The decoding options of speech recognisers.
//!
//! Each is declared once, in [`DecodeOptions`]. The option of `transcribe()`, its row in the SQL
//! reference, the parameter of the transcribe recipes and the flag of `earrow transcribe` all come
//! from that declaration, through [`DecodeOptions::DECLARED`].

use std::ops::RangeInclusive;

use super::languages::UNDETERMINED;

/// One decoding option, as users see it.
pub struct DecodeOption {
    /// The name in SQL, in recipes and in Python. The flag has `-` for `_`.
    pub name: &'static str,
    pub values: Values,
    /// The default, as a user would type it on the command line.
    pub default: &'static str,
    /// One line of plain text.
    pub help: &'static str,
}

/// What a decoding option may be set to.
pub enum Values {
    /// One of these words, in any letter case.
    Choice(&'static [&'static str]),
    Integer(RangeInclusive<u64>),
    Text,
    /// `true` or `false`. One that is on by default has a flag that starts with `--no-`.
    Switch,
}

impl Values {
    /// Completes "it must be …".
    pub fn expected(&self) -> String {
        match self {
            Self::Choice(words) => words.join(" or "),
            Self::Integer(range) if *range.end() == u64::MAX => {
                format!("a whole number from {} up", range.start())
            }
            Self::Integer(range) => {
                format!("a whole number from {} to {}", range.start(), range.end())
            }
            Self::Text => "text".into(),
            Self::Switch => "true or false".into(),
        }
    }
}

/// The type of a decoding option.
trait Value: Sized {
    const VALUES: Values;

    fn parse(text: &str) -> Option<Self>;
}

impl Value for String {
    const VALUES: Values = Values::Text;

    fn parse(text: &str) -> Option<Self> {
        Some(text.into())
    }
}

impl Value for bool {
    const VALUES: Values = Values::Switch;

    fn parse(text: &str) -> Option<Self> {
        text.parse().ok()
    }
}

impl Value for u64 {
    const VALUES: Values = Values::Integer(0..=Self::MAX);

    fn parse(text: &str) -> Option<Self> {
        text.parse().ok()
    }
}

/// The number of hypotheses that beam search keeps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BeamSize(pub usize);

impl BeamSize {
    pub const MAX: usize = 16;
}

impl Value for BeamSize {
    const VALUES: Values = Values::Integer(1..=Self::MAX as u64);

    fn parse(text: &str) -> Option<Self> {
        text.parse().ok().filter(|beams| (1..=Self::MAX).contains(beams)).map(Self)
    }
}

/// Declares an enum whose variants users choose by the given words.
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
        }

        impl Value for $name {
            const VALUES: Values = Values::Choice(&[$($word),*]);

            fn parse(text: &str) -> Option<Self> {
                match text.to_ascii_lowercase().as_str() {
                    $($word => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

choice! {
    /// What a recogniser writes down.
    Task {
        /// The speech, in its own language.
        Transcribe = "transcribe",
        /// The speech, in English.
        Translate = "translate",
    }
}

choice! {
    /// The units of a transcript that are given times.
    Timestamps {
        None = "none",
        Segments = "segments",
        /// Both words and segments.
        Words = "words",
    }
}

choice! {
    /// The length of audio that a recogniser's encoder is run on.
    EncoderWindow {
        /// The length that it was trained on, with one position for each run of the padding where the kernels allow.
        Thin = "thin",
        /// The length that it was trained on, with padding.
        Full = "full",
        /// Little more than the clip's length.
        Fit = "fit",
    }
}

/// Declares [`DecodeOptions`]. A field's doc comment is the option's help.
macro_rules! decode_options {
    ($(#[doc = $help:literal] $name:ident: $type:ty = $default:literal,)*) => {
        /// How a recogniser is asked to decode.
        #[derive(Clone, Debug, PartialEq)]
        pub struct DecodeOptions {
            $(#[doc = $help] pub $name: $type,)*
        }

        impl DecodeOptions {
            /// Every decoding option.
            pub const DECLARED: &[DecodeOption] = &[$(DecodeOption {
                name: stringify!($name),
                values: <$type>::VALUES,
                default: $default,
                help: $help.trim_ascii(),
            }),*];

            /// Sets the option `name` from `text`. False if it has no such value.
            #[must_use]
            pub fn set(&mut self, name: &str, text: &str) -> bool {
                match name {
                    $(stringify!($name) => {
                        Value::parse(text).map(|value| self.$name = value).is_some()
                    })*
                    _ => false,
                }
            }

            /// The names of the options that are not at their defaults.
            pub fn changed(&self) -> impl Iterator<Item = &'static str> {
                let default = Self::default();
                [$((self.$name != default.$name).then_some(stringify!($name))),*].into_iter().flatten()
            }
        }

        impl Default for DecodeOptions {
            fn default() -> Self {
                Self { $($name: Value::parse($default).expect("a default is valid"),)* }
            }
        }
    };
}

decode_options! {
    /// A code or an English name, such as de or German; auto detects it in each clip
    language: String = "auto",
    /// translate gives English text; the column language stays the spoken one
    task: Task = "transcribe",
    /// segments gives the times of segments, and words the times of both words and segments
    timestamps: Timestamps = "none",
    /// Of the padding in the encoder's 30 s, thin computes an eighth, full all, and fit hardly any
    window: EncoderWindow = "thin",
    /// Beams to search with, up to 16; 1 is greedy
    beam_size: BeamSize = "1",
    /// Up to 223 tokens of text whose style and spellings the transcript should follow
    prompt: String = "",
    /// Decode again, by sampling, when a result loops or is unsure
    fallback: bool = "true",
    /// The seed of the fallback's sampling
    seed: u64 = "0",
    /// Give no text for a clip in which no speech is heard, such as a song
    speech_check: bool = "true",
    /// The Whisper for languages that Parakeet lacks, or none; auto is small, or turbo on a GPU
    other_model: String = "auto",
}

impl DecodeOptions {
    /// The language that was given, or `None` if it is to be detected.
    pub fn given_language(&self) -> Option<&str> {
        Some(self.language.trim()).filter(|tag| !matches!(*tag, "auto" | "" | UNDETERMINED))
    }
}
