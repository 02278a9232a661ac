//! Tars as people really make them.

use crate::support::{Scratch, assert_contains, gzip, tar, tone};

fn read(name: &str, bytes: &[u8], columns: &str) -> Vec<String> {
    Scratch::new().write(name, bytes).rows(&format!("SELECT {columns} FROM read_audio('~/{name}')"))
}

#[test]
fn awkward_member_names_give_webdataset_keys_and_merge_nothing() {
    let long = format!("{}/é 語.wav", "long".repeat(40));
    let (one, two) = (tone(1.0), tone(2.0));
    let members: [(&str, &[u8]); 9] = [
        ("./v1.0/a.WAV", &one),
        ("ep 2.0.wav", &one),
        ("ep 2.1.wav", &two),
        (&long, &two),
        ("./v1.0/._a.WAV", b"litter"),
        ("__MACOSX/b.wav", b"litter"),
        (".DS_Store", b"litter"),
        ("only.txt", b"no audio"),
        ("./v1.0/a.TXT", b"far from its audio"),
    ];
    let expected = [
        "v1.0/a|1.0|far from its audio",
        "ep 2.0|1.0|",
        "ep 2.1|2.0|",
        &format!("{}|2.0|", &long[..long.len() - 4]),
        "only||no audio",
    ];
    assert_eq!(read("x.tar", &tar(&members), "key, duration(audio), txt"), expected);
}

#[test]
fn compression_and_format_are_found_from_the_content() {
    let plain = tar(&[("a.mp3", &tone(1.0))]);
    for (name, bytes, kind) in [
        ("x.tar.gz", plain.clone(), "range"),
        ("x.tar", gzip(&plain), "gzip"),
        ("x", gzip(&plain), "gzip"),
    ] {
        assert_eq!(
            read(name, &bytes, "audio_info(audio)['codec'], audio.kind"),
            [format!("pcm_s16le|{kind}")]
        );
    }
}

#[test]
fn a_cut_or_damaged_gzip_shard_keeps_its_earlier_samples_and_is_reported() {
    let whole = gzip(&tar(&[("a.wav", &tone(1.0)), ("b.wav", &tone(40.0))]));
    let mut wrong_checksum = whole.clone();
    wrong_checksum[whole.len() - 6] ^= 1;
    for (bytes, expected, message) in [
        (&whole[..whole.len() / 2], "b|", "b.wav: the shard is cut off"),
        (&wrong_checksum, "b|40.0", "gzip stream is damaged"),
    ] {
        assert_eq!(read("x.tar.gz", bytes, "key, duration(audio)"), ["a|1.0", expected]);
        let strict = "SET earrow.on_error = 'fail';\nSELECT key FROM read_audio('~/x.tar.gz')";
        assert_contains(&Scratch::new().write("x.tar.gz", bytes).error(strict), message);
    }
}

#[test]
fn what_is_not_a_tar_and_a_repeated_member_are_reported() {
    let repeated = tar(&[("a.wav", &tone(1.0)), ("a.wav", &tone(2.0))]);
    for (bytes, message) in [
        (&b""[..], "~/x.tar: the file is empty"),
        (&[7; 2000], "~/x.tar: not a tar file"),
        (&repeated, "~/x.tar: a.wav: the shard has more than one member of this name"),
    ] {
        let strict = "SET earrow.on_error = 'fail';\nSELECT key FROM read_audio('~/x.tar')";
        assert_eq!(Scratch::new().write("x.tar", bytes).error(strict), message);
    }
}
