//! Input that is beyond a limit is refused by that limit's name, and `--memory` is one of them.

use itertools::Itertools;

use crate::support::{SAMPLE, SECONDS, Scratch, assert_contains, gzip, npy, tar, tone, wav};

/// The errors of a job over the one file `name`, whose recipe also reads the column `also`.
fn failures(name: &str, bytes: &[u8], also: &str) -> String {
    let scratch = Scratch::new();
    let recipe = format!("SELECT shard, key AS src_key, duration(audio), {also} FROM recordings");
    scratch
        .write("r.sql", recipe)
        .write(name, bytes)
        .earrow(&format!("run r.sql {name} -o out"))
        .exits(3);
    scratch.rows("SELECT error FROM read_status('~/out')").concat()
}

#[test]
fn channels_and_rates() {
    assert_contains(&failures("x.wav", &wav(16_000, 65, &[0; 65]), "1"), "limit of 64");
    for rate in [999, 768_001] {
        assert_contains(
            &failures("x.wav", &wav(rate, 1, &[0]), "1"),
            "limits of 1000 to 768000 Hz",
        );
    }
}

#[test]
fn a_members_size() {
    let mut header = tar::Header::new_gnu();
    header.set_path("x.wav").unwrap();
    header.set_size((64 << 30) + 1);
    header.set_cksum();
    assert_contains(&failures("x.tar", header.as_bytes(), "1"), "limit of 64 GiB");
}

#[test]
fn a_side_fields_inflated_size() {
    let bomb = gzip(&vec![b' '; 1 << 20]).repeat(257);
    let shard = tar(&[("x.wav", &tone(0.1)), ("x.txt.gz", &bomb)]);
    assert_contains(&failures("x.tar", &shard, "txt"), "limit of 256 MiB");
}

#[test]
fn a_shards_inflated_size() {
    // A member of 2 GiB, in gzip members of 1 MiB that each take 1 kB.
    let mut header = tar::Header::new_gnu();
    header.set_path("x.wav").unwrap();
    header.set_size(2 << 30);
    header.set_cksum();
    let mut zeros = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    std::io::Write::write_all(&mut zeros, &vec![0; 1 << 20]).unwrap();
    let bomb = [gzip(header.as_bytes()), zeros.finish().unwrap().repeat(2049)].concat();
    assert_contains(&failures("x.tar", &bomb, "1"), "limit of 100 times its size");
}

#[test]
fn an_arrays_shape() {
    for shape in ["(1, 1, 1, 1, 1, 1, 1, 1, 1)", "(65536, 65536)", "(((((((1,)))))))"] {
        let members: [(_, &[u8]); 4] = [
            ("a.wav", &tone(0.1)),
            ("a.npy", &npy("|u1", "(1,)", &[0])),
            ("b.wav", &tone(0.1)),
            ("b.npy", &npy("|u1", shape, &[0])),
        ];
        assert_contains(&failures("x.tar", &tar(&members), "npy"), "over the limit");
    }
}

#[test]
fn nested_json() {
    let deep = "[".repeat(100_000);
    let lines = format!(
        "{{\"audio_filepath\": \"a.wav\"}}\n{{\"audio_filepath\": \"b.wav\", \"x\": {deep}}}"
    );
    assert_contains(&failures("x.jsonl", lines.as_bytes(), "1"), "deeper than the limit of 127");
}

#[test]
fn braces_and_partitions() {
    let scratch = Scratch::new();
    scratch.write("seconds.sql", SECONDS).write("x.wav", wav(1000, 1, &vec![0; 501_000]));
    scratch.earrow("run seconds.sql x{0..999}{0..1000} -o out").refuses("limit of 1000000 names");
    scratch.earrow("run seconds.sql x.wav -o out --partition-by second").refuses("limit of 500");
}

#[test]
fn memory_that_is_too_little_for_a_model_a_clip_or_a_manifest() {
    let scratch = Scratch::new();
    scratch
        .earrow(&format!("transcribe {SAMPLE} -o out --model tiny --device cpu --memory 100M"))
        .refuses("--memory leaves models 62.50 MiB");
    assert!(!scratch.path("out").exists());

    // 70 s at 16 kHz are 4.27 MiB of samples, and clips have a sixteenth.
    let recipe = "SELECT shard, key AS src_key, cardinality(samples(audio)) FROM recordings";
    scratch.write("r.sql", recipe).write("x.wav", tone(70.0));
    scratch.earrow("run r.sql x.wav -o out --memory 64M").exits(3).says("limit of 4.00 MiB");
    scratch.earrow("run r.sql x.wav -o out --memory 128M --retry-failed").exits(0);

    scratch.write("x.jsonl", "{\"audio_filepath\": \"x.wav\"}\n".repeat(600_000));
    scratch.earrow("run r.sql x.jsonl -o other --memory 64M").refuses("raise --memory");
}

#[test]
fn a_sort_that_is_larger_than_memory_goes_through_the_disk() {
    let query = "SELECT sum(length(text)), max(n) FROM (SELECT text, row_number() OVER (ORDER BY text) AS n
                 FROM (SELECT repeat('x', 990) || (1000000000 + value * 7919 % 200000) AS text FROM range(200000)))";
    let arguments = "sql --memory 128M --threads 1 --format csv".split(' ').chain([query]);
    let output = Scratch::new().command(&arguments.collect_vec()).output().unwrap();
    assert_contains(&crate::support::Ran::from(output).exits(0).stdout, "200000000,200000");
}
