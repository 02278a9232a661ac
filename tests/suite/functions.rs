//! Tests of SQL functions that compute their input or their expected rows. The rest are in `tests/slt`.

use crate::support::{SAMPLE, Scratch, tone, wav};

fn scratch() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("ten.wav", tone(10.0)).write("bad.wav", "<html>Not Found</html>");
    scratch
}

#[test]
fn headers_that_are_read_together_stay_with_their_rows() {
    const BAD: usize = 150;
    let scratch = Scratch::new();
    for n in 0..300 {
        let clip = if n == BAD { b"<html>".into() } else { wav(8000, 1, &vec![0; 1000 + n]) };
        scratch.write(&format!("in/{n:03}.wav"), clip);
    }
    // Each slice leaves out 1,000 frames.
    let query = "SELECT round(duration(a) * 8000)::INT, round(audio_info(a)['seconds'] * 8000)::INT
        FROM (SELECT key, slice(audio, 0.125, 9) AS a FROM read_audio('~/in')) ORDER BY key";
    let row = |n| if n == BAD { "|".into() } else { format!("{n}|{n}") };
    assert_eq!(scratch.rows(query), (0..300).map(row).collect::<Vec<_>>());
}

#[test]
fn audio_comes_from_paths_urls_blobs_and_hugging_face_structs() {
    let scratch = scratch();
    let hex: String = tone(0.25).iter().map(|byte| format!("{byte:02x}")).collect();
    let query = format!(
        "SELECT duration(audio('~/ten.wav')), duration(audio('file://~/ten.wav')), duration(audio(X'{hex}')),
            duration(audio({{bytes: X'{hex}', path: 'elsewhere.wav'}})), duration(audio({{bytes: NULL, path: '~/ten.wav'}})),
            duration(arrow_cast('~/ten.wav', 'Utf8View')), duration(arrow_cast(X'{hex}', 'BinaryView')), audio(NULL) IS NULL"
    );
    assert_eq!(scratch.rows(&query), ["10.0|10.0|0.25|0.25|10.0|10.0|0.25|true"]);
}

#[test]
fn unreadable_audio_is_null_with_one_warning() {
    let scratch = scratch();
    let query = "SELECT duration(audio), vad(audio) IS NULL FROM read_audio('bad.wav')";
    let ran = crate::support::Ran::from(
        scratch.command(&["sql", "--format", "csv", query]).output().unwrap(),
    )
    .exits(0);
    assert_eq!(ran.stdout.lines().nth(1), Some(",true"));
    assert_eq!(ran.stderr.matches("bad.wav: a web page").count(), 1, "{}", ran.stderr);
}

#[test]
fn a_recording_is_decoded_once_however_many_chunks_it_has() {
    let query = format!(
        "SELECT vad(slice(audio, s.tstart, s.tend)) FROM (SELECT audio, unnest(vad(audio)) AS s FROM read_audio('{SAMPLE}'))"
    );
    let (rows, usage) = Scratch::new().try_query(&query).unwrap();
    // The sample has eleven sentences.
    assert!(rows.len() >= 11);
    assert_eq!((usage.decodes, usage.model_calls), (3, 3 + rows.len() as u64));
}
