//! Tars and folders as people really make them.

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

#[test]
fn the_same_key_in_two_shards_or_folders_is_kept_twice() {
    let scratch = Scratch::new();
    scratch
        .write("1/show/Ep. 12.wav", tone(1.0))
        .write("2/show/Ep. 12.wav", tone(2.0))
        .write("2/show/Ep. 12.flac", tone(3.0));
    scratch
        .write("x-0.tar", tar(&[("a.wav", &tone(4.0))]))
        .write("x-1.tar", tar(&[("a.wav", &tone(5.0))]));
    assert_eq!(
        scratch.rows("SELECT shard, key, duration(audio) FROM read_audio(['~/1::~/2', '~/x-{0..1}.tar', '~/1/show/*']) ORDER BY 3"),
        ["file://~/1|show/Ep. 12|1.0", "file://~/2|show/Ep. 12.wav|2.0", "file://~/2|show/Ep. 12|3.0", "file://~/x-0.tar|a|4.0", "file://~/x-1.tar|a|5.0"]
    );
}

#[test]
fn a_glob_takes_the_folders_that_it_matches_too() {
    let scratch = Scratch::new();
    scratch.write("m/top.wav", tone(1.0)).write("m/s1/u.wav", tone(1.0)).write("m/README", "");
    assert_eq!(scratch.rows("SELECT key FROM read_audio('~/m/*')"), ["s1/u", "top"]);
    assert_eq!(scratch.rows("SELECT key FROM read_audio('~/m/*.wav')"), ["top"]);
}

#[cfg(unix)]
#[test]
fn a_link_to_audio_keeps_its_own_name_and_a_link_to_a_shard_is_that_shard() {
    let scratch = Scratch::new();
    scratch
        .write("c/a.wav", tone(1.0))
        .write("c/a.txt", "theirs")
        .write("l/mine.txt", "mine")
        .write("c/x.tar", tar(&[("b.wav", &tone(1.0))]));
    std::os::unix::fs::symlink("../c/a.wav", scratch.path("l/mine.wav")).unwrap();
    std::os::unix::fs::symlink("c/x.tar", scratch.path("y.tar")).unwrap();
    for input in ["l", "l/mine.wav"] {
        assert_eq!(
            scratch.rows(&format!("SELECT shard, key, text FROM read_audio('~/{input}')")),
            ["file://~/l|mine|mine"]
        );
    }
    assert_eq!(
        scratch.rows("SELECT shard FROM read_audio('~/y.tar::~/c/x.tar')"),
        ["file://~/c/x.tar"]
    );
}

#[test]
fn names_that_look_like_patterns_or_urls_are_read_as_they_are() {
    let scratch = Scratch::new();
    scratch
        .write("Talks [2019] {a,b}/50% #1?.wav", tone(1.0))
        .write("Talks [2019]/x.wav", tone(2.0));
    assert_eq!(
        scratch.rows("SELECT key, duration(audio) FROM read_audio('~/Talks [2019] {a,b}')"),
        ["50% #1?|1.0"]
    );
    assert_eq!(scratch.rows("SELECT key FROM read_audio('~/Talks [2019]/*.wav')"), ["x"]);
    assert_contains(
        &scratch.error("SELECT * FROM read_audio('pipe:cat x.tar')"),
        "pipe: URLs run a command",
    );
}
