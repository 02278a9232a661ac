//! The SQL functions that run no large model.

use crate::support::{Scratch, assert_contains, sample, tone, wav};

fn scratch() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("ten.wav", tone(10.0)).write("bad.wav", "<html>Not Found</html>");
    scratch
}

#[test]
fn audio_info_reads_the_format_and_gives_the_reason_for_bad_audio() {
    let scratch = scratch();
    scratch.write("stereo.wav", wav(44_100, 2, &[0; 44_100]));
    assert_eq!(
        scratch.rows("SELECT audio_info(audio) FROM read_audio('~/{bad,stereo}.wav')"),
        [
            "{codec: , sample_rate: , channels: , seconds: , error: ~/bad.wav: a web page or other text, not audio}",
            "{codec: pcm_s16le, sample_rate: 44100, channels: 2, seconds: 0.5, error: }",
        ]
    );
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
fn slices_are_relative_and_end_with_their_source() {
    let query =
        "SELECT a.tstart, a.tend, duration(a), duration(slice(a, 1, 99)), slice(a, NULL, 1) IS NULL
        FROM (SELECT slice(slice(audio('~/ten.wav'), 2, 20), 3, 10.5) AS a)";
    assert_eq!(scratch().rows(query), ["5.0|12.5|5.0|4.0|true"]);
    assert_eq!(
        scratch().error("SELECT slice('~/ten.wav', 2, 1)"),
        "~/ten.wav: cannot slice from 2 s to 1 s"
    );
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
fn a_reference_survives_a_format_that_drops_nulls() {
    let query = "COPY (SELECT audio FROM read_audio('~/ten.wav')) TO '~/refs.json';\nSELECT duration(audio) FROM '~/refs.json'";
    assert_eq!(scratch().rows(query), ["10.0"]);
}

#[test]
fn unreadable_audio_is_null_with_one_warning_unless_told_to_fail() {
    let scratch = scratch();
    let query = "SELECT duration(audio), vad(audio) IS NULL FROM read_audio('bad.wav')";
    let ran = crate::support::Ran::from(
        scratch.command(&["sql", "--format", "csv", query]).output().unwrap(),
    )
    .exits(0);
    assert_eq!(ran.stdout.lines().nth(1), Some(",true"));
    assert_eq!(ran.stderr.matches("bad.wav: a web page").count(), 1, "{}", ran.stderr);
    assert_contains(
        &scratch.error("SET earrow.on_error = 'fail';\nSELECT duration('~/bad.wav')"),
        "~/bad.wav: a web page",
    );
    assert_eq!(scratch.rows("SELECT duration('~/absent.wav')"), [""]);
}

#[test]
fn merge_segments_numbers_its_chunks_and_takes_structs_or_pairs() {
    let expected = [
        "{i: 0, imax: 2, tstart: 0.0, tend: 27.0, speaker: , segments: [1, 2]}",
        "{i: 1, imax: 2, tstart: 27.5, tend: 29.0, speaker: , segments: [3]}",
        "{i: 2, imax: 2, tstart: 40.0, tend: 69.5, speaker: , segments: [4]}",
    ];
    assert_eq!(
        scratch()
            .rows("SELECT unnest(merge_segments([[0, 10], [12, 27], [27.5, 29], [40, 69.5]]))"),
        expected
    );
    let query = "SELECT cardinality(merge_segments([{tstart: 0, tend: 4}, {tstart: 5, tend: 9}], {max_seconds: 8})), merge_segments([]), merge_segments(NULL) IS NULL";
    assert_eq!(scratch().rows(query), ["2|[]|true"]);
    assert_eq!(
        scratch().error("SELECT merge_segments([[3, 2]])"),
        "merge_segments: (3, 2) is not a start and an end in seconds"
    );
}

#[test]
fn vad_finds_each_sentence_and_nothing_in_a_tone() {
    let scratch = scratch();
    scratch.write("kitchen.flac", sample("kitchen.flac"));
    // The sample's two sentences have 0.7 s of silence before, between and after them.
    let query = "SELECT cardinality(v), abs(v[1]['tstart'] - 0.7) < 0.15, abs(seconds - v[2]['tend'] - 0.7) < 0.3
        FROM (SELECT vad('~/kitchen.flac', {min_silence: 0.5}) AS v, duration('~/kitchen.flac') AS seconds)";
    assert_eq!(scratch.rows(query), ["2|true|true"]);
    let capped = "SELECT max(s.tend - s.tstart) <= 1, count(*) >= 6 FROM (SELECT unnest(vad('~/kitchen.flac', {max_seconds: 1})) AS s)";
    assert_eq!(scratch.rows(capped), ["true|true"]);
    assert_eq!(scratch.rows("SELECT vad('~/ten.wav')"), ["[]"]);
}

#[test]
fn wrong_options_and_arguments_are_refused_by_name() {
    for (query, message) in [
        (
            "SELECT vad('x', {treshold: 1})",
            "vad: unknown option 'treshold'; it has threshold, min_speech, min_silence, pad, max_seconds",
        ),
        ("SELECT vad('x', {threshold: 2})", "vad: threshold must be from 0 to 1, not 2"),
        (
            "SELECT merge_segments([], {max_gap: 'long'}) WHERE false",
            "merge_segments: max_gap must be a number of seconds, not long",
        ),
        ("SELECT vad('x', {pad: column1}) FROM (VALUES (1))", "vad: options must be constants"),
        (
            "SELECT transcribe('x', 'tiny')",
            "transcribe: options are a struct such as {model: …}, not tiny",
        ),
        ("SELECT duration(1)", "argument 1 cannot be Int64; expected duration(audio)"),
        (
            "SELECT * FROM read_audio('~/ten.wav', {format: 'x'})",
            "read_audio: unknown option 'format'; it has layout",
        ),
        ("SET earrow.modle = 'x'", "unknown setting earrow.modle; there are earrow.model,"),
    ] {
        assert_contains(&scratch().error(query), message);
    }
}

#[test]
fn a_loop_is_a_phrase_three_times_over_in_any_script() {
    let texts =
        ["Very, very good.", "So: thank you. Thank you! thank you, th", "我们好的好的好的好的", ""];
    let calls = texts.map(|text| format!("longest_loop('{text}')")).join(", ");
    assert_eq!(Scratch::new().rows(&format!("SELECT {calls}, longest_loop(NULL)")), ["0|26|8|0|"]);
}
