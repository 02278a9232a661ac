//! How well a text compresses.

use std::io::Read;

use flate2::Compression;
use flate2::read::ZlibEncoder;

/// UTF-8 length over zlib length. A transcript that loops scores far above ordinary speech.
pub fn compression_ratio(text: &str) -> f64 {
    let compressed = ZlibEncoder::new(text.as_bytes(), Compression::default());
    text.len() as f64 / std::io::BufReader::new(compressed).bytes().count() as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compression_ratio_is_that_of_zlib() {
        // Lengths from Python's `zlib.compress`.
        assert_eq!(compression_ratio(""), 0.0);
        assert_eq!(compression_ratio("Hello, world."), 13.0 / 21.0);
        assert!(compression_ratio(&"again and ".repeat(20)) > 2.4);
    }
}
