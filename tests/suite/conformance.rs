//! One corpus, laid out in every way that earrow reads, must behave the same in each.

use itertools::Itertools;

use crate::support::{SECONDS, Scratch, gzip, hf_parquet, tar, tone};

/// Key, seconds and text.
const CORPUS: [(&str, f64, &str); 3] =
    [("007", 1.0, "say \"hi\", twice"), ("b", 2.0, "42"), ("é_c", 3.0, "日本語")];

struct Layout {
    name: &'static str,
    /// The file that `shard` names, below the folder `in`. It can be given as the input too.
    shard: &'static str,
    text: &'static str,
    write: fn(&Scratch),
}

fn write_audio(scratch: &Scratch, folder: &str) {
    CORPUS.iter().for_each(|(key, seconds, _)| {
        _ = scratch.write(&format!("in/{folder}{key}.wav"), tone(*seconds))
    });
}

fn lines(line: impl Fn(&str, f64, &str) -> String) -> String {
    CORPUS.iter().map(|(key, seconds, text)| line(key, *seconds, text) + "\n").collect()
}

fn webdataset() -> Vec<u8> {
    let members = CORPUS
        .iter()
        .flat_map(|(key, seconds, text)| {
            [(format!("{key}.wav"), tone(*seconds)), (format!("{key}.txt"), text.as_bytes().into())]
        })
        .collect_vec();
    tar(&members.iter().map(|(name, bytes)| (&**name, &**bytes)).collect_vec())
}

fn recording(key: &str, seconds: f64) -> String {
    format!(
        r#"{{"id": "{key}", "sources": [{{"type": "file", "channels": [0], "source": "wavs/{key}.wav"}}], "sampling_rate": 16000, "duration": {seconds}}}"#
    )
}

fn supervision(key: &str, seconds: f64, text: &str) -> String {
    format!(
        r#"{{"id": "{key}", "recording_id": "{key}", "start": 0, "duration": {seconds}, "channel": 0, "text": {text:?}}}"#
    )
}

fn conform(layout: Layout) {
    let scratch = Scratch::new();
    (layout.write)(&scratch);
    let text = layout.text;
    let shard = format!("~/in/{}", layout.shard).trim_end_matches('/').to_owned();

    let expected = CORPUS
        .iter()
        .map(|(key, seconds, text)| format!("file://{shard}|{key}|{seconds:?}|{text}"))
        .collect_vec();
    for input in
        ["'~/in'".into(), format!("'{shard}'"), format!("'{shard}', {{layout: '{}'}}", layout.name)]
    {
        assert_eq!(
            scratch.rows(&format!(
                "SELECT shard, key, duration(audio), {text} FROM read_audio({input})"
            )),
            expected,
            "{input}"
        );
    }
    for (query, expected) in [
        ("SELECT count(*) FROM read_audio('~/in')", "3"),
        ("SELECT key, audio IS NOT NULL FROM read_audio('~/in') LIMIT 1", "007|true"),
        (
            "SELECT audio_info(audio)['seconds'] FROM read_audio('~/in') WHERE key = 'b' AND shard LIKE 'file:%'",
            "2.0",
        ),
        ("SELECT count(*) FROM read_audio('~/in') WHERE shard = 'another'", "0"),
        ("SELECT sum(cardinality(other_fields)) FROM read_audio('~/in')", "0"),
    ] {
        let (rows, usage) = scratch.try_query(query).unwrap();
        assert_eq!((rows, usage.decodes), (vec![expected.to_owned()], 0), "{query}");
    }

    // A job over it carries on where it stopped, and another process can use its references.
    scratch.write("seconds.sql", SECONDS).earrow("run seconds.sql in -o out --limit 1").exits(0);
    scratch.earrow("run seconds.sql in -o out").exits(0).says("done: 2 recordings");
    scratch.earrow("run seconds.sql in -o out").exits(0).says("nothing new to do");
    let (rows, usage) = scratch
        .try_query("SELECT sum(duration(audio)), count(vad(audio)) FROM read_dataset('~/out')")
        .unwrap();
    assert_eq!((rows, usage.decodes), (vec!["6.0|6".to_owned()], 3));
}

macro_rules! layouts {
    ($($test:ident: $name:literal, $shard:literal, $text:literal, $write:expr;)*) => {$(
        #[test]
        fn $test() {
            conform(Layout { name: $name, shard: $shard, text: $text, write: $write });
        }
    )*};
}

layouts! {
    plain_tar: "webdataset", "x.tar", "txt", |s| _ = s.write("in/x.tar", webdataset());
    gzip_tar: "webdataset", "x.tar.gz", "txt", |s| _ = s.write("in/x.tar.gz", gzip(&webdataset()));
    text_beside_audio: "folder", "", "text", |s| {
        write_audio(s, "");
        CORPUS.iter().for_each(|(key, _, text)| _ = s.write(&format!("in/{key}.txt"), format!("\u{FEFF}{text}\r\n")));
    };
    librispeech: "folder", "", "text", |s| {
        write_audio(s, "");
        s.write("in/1-2.trans.txt", lines(|key, _, text| format!("{key} {text}")));
    };
    parquet_with_bytes: "parquet", "data/train.parquet", "text", |s| {
        let cells = CORPUS.map(|(key, seconds, _)| (tone(seconds), format!("{key}.wav")));
        s.write("in/data/train.parquet", hf_parquet(&[0, 1, 2].map(|n| (Some(&*cells[n].0), &*cells[n].1, CORPUS[n].2))));
    };
    parquet_with_paths: "parquet", "train.parquet", "text", |s| {
        write_audio(s, "../elsewhere/");
        let paths = CORPUS.map(|(key, ..)| format!("../elsewhere/{key}.wav"));
        s.write("in/train.parquet", hf_parquet(&[0, 1, 2].map(|n| (None, &*paths[n], CORPUS[n].2))));
    };
    audiofolder_csv: "audiofolder", "metadata.csv", "transcription", |s| {
        write_audio(s, "");
        s.write("in/metadata.csv", "file_name,transcription\n".to_owned() + &lines(|key, _, text| format!("{key}.wav,\"{}\"", text.replace('"', "\"\""))));
    };
    audiofolder_jsonl: "audiofolder", "metadata.jsonl", "text", |s| {
        write_audio(s, "");
        s.write("in/metadata.jsonl", lines(|key, _, text| format!(r#"{{"file_name": "{key}.wav", "text": {text:?}}}"#)));
    };
    ljspeech: "ljspeech", "metadata.csv", "text", |s| {
        write_audio(s, "wavs/");
        s.write("in/metadata.csv", lines(|key, _, text| format!("{key}|{text}|{text}")));
    };
    common_voice: "commonvoice", "validated.tsv", "text", |s| {
        write_audio(s, "clips/");
        let table = "client_id\tpath\tsentence\n".to_owned() + &lines(|key, _, text| format!("c\t{key}.wav\t{text}"));
        s.write("in/validated.tsv", &table).write("in/train.tsv", &table).write("in/clips/invalid.wav", tone(1.0));
    };
    nemo: "nemo", "manifest.json", "text", |s| {
        write_audio(s, "");
        s.write("in/manifest.json", lines(|key, seconds, text| format!(r#"{{"audio_filepath": "{key}.wav", "duration": {seconds}, "text": {text:?}}}"#)));
    };
    lhotse_cuts: "lhotse", "cuts.jsonl.gz", "text", |s| {
        write_audio(s, "wavs/");
        let cut = |key: &str, seconds, text: &str| {
            let (supervision, recording) = (supervision(key, seconds, text), recording(key, seconds));
            format!(r#"{{"id": "{key}", "start": 0, "duration": {seconds}, "channel": 0, "supervisions": [{supervision}], "recording": {recording}}}"#)
        };
        s.write("in/cuts.jsonl.gz", gzip(lines(cut).as_bytes())).write("in/recordings.jsonl", lines(|key, seconds, _| recording(key, seconds)));
    };
    lhotse_supervisions: "lhotse", "supervisions.jsonl", "text", |s| {
        write_audio(s, "wavs/");
        s.write("in/supervisions.jsonl", lines(supervision)).write("in/recordings.jsonl", lines(|key, seconds, _| recording(key, seconds)));
    };
    kaldi: "kaldi", "wav.scp", "text", |s| {
        write_audio(s, "wavs/");
        s.write("in/wav.scp", lines(|key, _, _| format!("{key} wavs/{key}.wav")));
        s.write("in/text", lines(|key, _, text| format!("{key}\t{text}")));
    };
    earlier_job: "job", "", "txt", |s| {
        s.write("first.tar", webdataset()).write("first.sql", "SELECT shard, key AS src_key, key, audio, txt FROM recordings");
        s.earrow("run first.sql first.tar -o in").exits(0);
    };
}
