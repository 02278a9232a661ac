//! What a file's tags say of its recording.

use std::io::SeekFrom;

use symphonia::core::formats::probe::Hint;
use symphonia::core::io::MediaSourceStream;
use symphonia::core::meta::StandardTag;

use super::bytes::{Encoded, SizedReader};

/// The usual tags of an audio file.
#[derive(Clone, Debug, Default)]
pub struct Tags {
    /// The recording's title.
    pub title: Option<String>,
    /// Who speaks or performs.
    pub artist: Option<String>,
    /// The album, book or show.
    pub album: Option<String>,
    /// The date or the year, as it was written.
    pub date: Option<String>,
}

impl Tags {
    /// Those of the file in `bytes`. A file that Symphonia cannot open has none.
    pub fn read(mut bytes: impl Encoded) -> std::io::Result<Self> {
        let len = bytes.seek(SeekFrom::End(0))?;
        bytes.rewind()?;
        let stream =
            MediaSourceStream::new(Box::new(SizedReader::new(bytes, len)), Default::default());
        let probed = symphonia::default::get_probe().probe(
            &Hint::new(),
            stream,
            Default::default(),
            Default::default(),
        );
        let (Ok(mut reader), mut tags) = (probed, Self::default()) else {
            return Ok(Self::default());
        };
        // A file may have several sets, such as ID3v1 and ID3v2, and the best comes last.
        let mut sets = reader.metadata();
        while let Some(set) = sets.current() {
            let of_tracks = set.per_track.iter().flat_map(|track| &track.metadata.tags);
            of_tracks
                .chain(&set.media.tags)
                .filter_map(|tag| tag.std.as_ref())
                .for_each(|tag| tags.take(tag));
            if sets.pop().is_none() {
                break;
            }
        }
        Ok(tags)
    }

    fn take(&mut self, tag: &StandardTag) {
        let (field, text) = match tag {
            StandardTag::TrackTitle(text) => (&mut self.title, text.to_string()),
            StandardTag::MovieTitle(text) if self.title.is_none() => {
                (&mut self.title, text.to_string())
            }
            StandardTag::Artist(text) => (&mut self.artist, text.to_string()),
            StandardTag::Album(text) => (&mut self.album, text.to_string()),
            StandardTag::RecordingDate(text) | StandardTag::ReleaseDate(text) => {
                (&mut self.date, text.to_string())
            }
            StandardTag::RecordingYear(year) | StandardTag::ReleaseYear(year)
                if self.date.is_none() =>
            {
                (&mut self.date, year.to_string())
            }
            _ => return,
        };
        let text = text.trim_matches(|c: char| c == '\0' || c.is_whitespace());
        *field = Some(text.to_owned()).filter(|text| !text.is_empty()).or(field.take());
    }
}
