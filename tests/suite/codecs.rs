//! Files whose headers are wrong or whose samples are odd. `tests/reference` has the real codecs.

use crate::support::{Scratch, assert_contains, sample, tone, wav, wav_of};

fn seconds(bytes: &[u8]) -> String {
    Scratch::new()
        .write("x.wav", bytes)
        .rows("SELECT coalesce(i.error, i.seconds::TEXT) FROM (SELECT audio_info('~/x.wav') AS i)")
        .remove(0)
}

#[test]
fn a_wav_has_the_samples_that_are_really_there() {
    for size in [0, u32::MAX, 31_990, 32_010] {
        let mut bytes = tone(1.0);
        bytes[4..8].copy_from_slice(&size.to_le_bytes());
        bytes[40..44].copy_from_slice(&size.to_le_bytes());
        assert_eq!(seconds(&bytes), "1.0", "{size}");
    }
    assert_eq!(seconds(&[&tone(1.0)[..], b"LIST\x04\0\0\0INFO"].concat()), "1.0");
    assert_eq!(seconds(&tone(1.0)[..44 + 16_001]), "0.5");
}

#[test]
fn a_flac_without_a_length_is_measured() {
    let mut bytes = sample("station.flac");
    let expected = seconds(&bytes);
    bytes[22..26].fill(0);
    assert_eq!(seconds(&bytes), expected);
}

#[test]
fn impossible_headers_and_samples_are_named() {
    assert_eq!(seconds(&wav(0, 1, &[0; 10])), "~/x.wav: its header says 0 Hz and 1 channels");
    assert_contains(&seconds(&wav(5, 1, &[0; 10])), "a rate of 5 Hz is outside");
    assert_contains(
        &seconds(&wav(8000, 100, &[0; 100])),
        "100 channels are more than the limit of 64",
    );
    let not_a_number =
        wav_of(3, 32, 8000, 1, &[0.5_f32.to_le_bytes(), f32::NAN.to_le_bytes()].concat());
    let query = "SET earrow.on_error = 'fail';\nSELECT vad('~/x.wav')";
    assert_eq!(
        Scratch::new().write("x.wav", not_a_number).error(query),
        "~/x.wav: it has samples that are not numbers"
    );
}

#[test]
fn no_cut_through_a_header_goes_unnoticed() {
    let scratch = Scratch::new();
    for len in 0..44 {
        scratch
            .write(&format!("in/{len}.wav"), &tone(1.0)[..len])
            .write(&format!("in/f{len}.flac"), &sample("station.flac")[..len]);
    }
    let query = "SELECT count(*), count(i.error), count(*) FILTER (WHERE i.error LIKE '%crashed%') FROM (SELECT audio_info(audio) AS i FROM read_audio('~/in'))";
    assert_eq!(scratch.rows(query), ["88|88|0"]);
}
