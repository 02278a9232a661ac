//! WhisperSpeech's derived shards.

use half::f16;
use itertools::Itertools;

use crate::support::{Scratch, gzip, npy, sample, tar, tone};

fn vad(segments: &[(f32, f32)]) -> Vec<u8> {
    let data = segments
        .iter()
        .flat_map(|&(start, end)| [start, end])
        .flat_map(|time| f16::from_f32(time).to_le_bytes())
        .collect_vec();
    npy(
        "<f2",
        &if segments.is_empty() { "(0,)".into() } else { format!("({}, 2)", segments.len()) },
        &data,
    )
}

#[test]
fn all_three_naming_schemes_join_on_shard_and_key() {
    for (audio, derived, options) in [
        ("d/x-flac-000.tar", "d/x-vad-000.tar.gz", ""),
        ("d/raw-x-raw-000.tar", "d/raw-x-vad-000.tar.gz", ""),
        ("d/x-audio-000.tar", "other/x-vad-000.tar.gz", ", {dir: '~/other'}"),
        ("d/audio/x.tar", "d/vad/x.tar.gz", ""),
    ] {
        let scratch = Scratch::new();
        scratch.write(audio, tar(&[("a.wav", &tone(1.0)), ("b.wav", &tone(1.0))]));
        // In another order, and a plain tar in spite of its name.
        scratch
            .write(derived, tar(&[("b.vad.npy", &vad(&[])), ("a.vad.npy", &vad(&[(0.25, 0.5)]))]));
        let query = format!(
            "SELECT key, \"vad.npy\" FROM read_audio('~/d') JOIN read_derived('~/d', 'vad'{options}) AS d USING (shard, key) ORDER BY key"
        );
        assert_eq!(scratch.rows(&query), ["a|[[0.25, 0.5]]", "b|[]"], "{audio}");
        assert_eq!(scratch.rows("SELECT count(*) FROM read_audio('~/d')"), ["2"]);
    }
}

#[test]
fn transcripts_are_a_kind_and_a_missing_shard_is_named() {
    let scratch = Scratch::new();
    scratch
        .write("x-flac-0.tar", tar(&[("a.wav", &tone(1.0))]))
        .write("x-base.en-txt-0.tar.gz", gzip(&tar(&[("a_000.txt", b"Hello.")])));
    assert_eq!(
        scratch.rows("SELECT shard, key, txt FROM read_derived('~/*', 'base.en-txt')"),
        ["file://~/x-flac-0.tar|a_000|Hello."]
    );
    assert_eq!(
        scratch.error("SELECT * FROM read_derived('~/x-flac-0.tar', 'vad')"),
        "~/x-flac-0.tar has no vad shard: expected ~/x-vad-0.tar.gz"
    );
}

#[test]
fn a_key_that_a_derived_shard_lacks_is_reported_unasked() {
    let (scratch, audio) = (Scratch::new(), tone(1.0));
    scratch
        .write("x-flac-0.tar", tar(&[("a.wav", &audio), ("b.wav", &audio)]))
        .write("x-vad-0.tar.gz", tar(&[("a.vad.npy", &vad(&[(0.0, 1.0)]))]));
    assert_eq!(
        scratch.error(
            "SET earrow.on_error = 'fail';\nSELECT * FROM read_derived('~/x-flac-0.tar', 'vad')"
        ),
        "~/x-vad-0.tar.gz lacks the key b"
    );
}

#[test]
fn per_segment_arrays_follow_their_segments() {
    let scratch = Scratch::new();
    let members: [(&str, &[u8]); 2] = [
        ("a.vad.npy", &vad(&[(0.0, 10.0), (12.0, 27.0), (30.0, 31.0)])),
        ("a.spk_emb.npy", &npy("|u1", "(3, 1)", &[7, 8, 9])),
    ];
    scratch
        .write("x-flac-0.tar", tar(&[("a.wav", &tone(1.0))]))
        .write("x-vad-0.tar.gz", tar(&members));
    let table = "read_derived('~/x-flac-0.tar', 'vad')";
    assert_eq!(
        scratch.rows(&format!("SELECT unnest(\"vad.npy\"), unnest(\"spk_emb.npy\") FROM {table}")),
        ["[0.0, 10.0]|[7]", "[12.0, 27.0]|[8]", "[30.0, 31.0]|[9]"]
    );
    let chunks = format!(
        "SELECT chunk.i, e[chunk.segments[1]] FROM (SELECT \"spk_emb.npy\" AS e, unnest(merge_segments(\"vad.npy\")) AS chunk FROM {table})"
    );
    assert_eq!(scratch.rows(&chunks), ["0|[7]", "1|[9]"]);
}

#[test]
fn transcribing_from_vad_shards_keeps_whisperspeech_chunks_and_reports_every_mismatch() {
    let scratch = Scratch::new();
    let (long, short) = (tone(75.0), sample("station.flac"));
    let audio = [
        ("long.wav", &long),
        ("speech.flac", &short),
        ("silent.flac", &short),
        ("missing.flac", &short),
        ("twice.flac", &short),
    ];
    scratch.write("in/x-flac-000.tar", tar(&audio.map(|(name, bytes)| (name, &**bytes))));
    let one = vad(&[(0.5, 4.0)]);
    let segments: [(&str, &[u8]); 6] = [
        (
            "long.vad.npy",
            &vad(&[(0.0, 10.0), (12.0, 27.0), (27.5, 29.0), (40.0, 72.5), (73.0, 73.0)]),
        ),
        ("speech.vad.npy", &one),
        ("silent.vad.npy", &vad(&[])),
        ("twice.vad.npy", &one),
        ("twice.vad.npy", &one),
        ("extra.vad.npy", &one),
    ];
    scratch.write("vad/x-vad-000.tar.gz", gzip(&tar(&segments)));

    scratch
        .earrow("transcribe in -o out --model tiny --vad shards")
        .refuses("has no vad shard: expected");
    scratch
        .earrow("transcribe in -o out --model tiny --language en --vad shards --derived-dir vad")
        .exits(3)
        .says("1 keys are not in x-flac-000.tar: extra");
    assert_eq!(
        scratch.rows("SELECT key, imax, tstart, tend FROM read_dataset('~/out') ORDER BY key"),
        [
            "long_000|3|0.0|27.0",
            "long_001|3|27.5|29.0",
            "long_002|3|40.0|72.5",
            "long_003|3|73.0|73.0",
            "speech_000|0|0.5|4.0"
        ]
    );
    assert_eq!(scratch.rows("SELECT left(text, 14) FROM read_dataset('~/out') WHERE key IN ('long_003', 'speech_000') ORDER BY key"), ["", "The next train"]);
    assert_eq!(
        scratch.rows("SELECT key, status, error FROM read_status('~/out') WHERE status != 'ok' ORDER BY position"),
        [
            "silent|empty|no row left by the query",
            "missing|failed|~/vad/x-vad-000.tar.gz lacks the key missing",
            "twice|failed|~/vad/x-vad-000.tar.gz: twice.vad.npy: the shard has more than one member of this name",
        ]
    );
}
