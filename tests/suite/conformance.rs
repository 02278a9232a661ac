//! One corpus, laid out in every way that earrow reads, must behave the same in each.

use std::fs;
use std::io::{Cursor, Read, Write};

use itertools::Itertools;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use crate::support::{SECONDS, Scratch, gzip, hf_parquet, tar, tone};

/// Key, seconds and text.
const CORPUS: [(&str, f64, &str); 3] =
    [("007", 1.0, "say \"hi\", twice"), ("b", 2.0, "42"), ("é_c", 3.0, "日本語")];

struct Layout<'a> {
    name: &'static str,
    /// The file that `shard` names, below the folder `in`.
    shard: &'a str,
    /// What can be given as the input in place of the whole folder.
    given: &'a str,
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

fn cut(key: &str, seconds: f64, text: &str) -> String {
    let (supervision, recording) = (supervision(key, seconds, text), recording(key, seconds));
    format!(
        r#"{{"id": "{key}", "start": 0, "duration": {seconds}, "channel": 0, "supervisions": [{supervision}], "recording": {recording}}}"#
    )
}

fn parquet() -> Vec<u8> {
    let cells = CORPUS.map(|(key, seconds, _)| (tone(seconds), format!("{key}.wav")));
    hf_parquet(&[0, 1, 2].map(|n| (Some(&*cells[n].0), &*cells[n].1, CORPUS[n].2)))
}

fn audio_tar() -> Vec<u8> {
    let members = CORPUS.map(|(key, seconds, _)| (format!("{key}.wav"), tone(seconds)));
    tar(&members.each_ref().map(|(name, bytes)| (&**name, &**bytes)))
}

fn nemo_manifest() -> String {
    lines(|key, seconds, text| {
        format!(r#"{{"audio_filepath": "{key}.wav", "duration": {seconds}, "text": {text:?}}}"#)
    })
}

/// The files below `in`, in each kind of archive, by its suffix.
fn archives(scratch: &Scratch) -> [(&'static str, Vec<u8>); 6] {
    let files = scratch.files("in").into_iter();
    let files =
        files.map(|name| (fs::read(scratch.path("in").join(&name)).unwrap(), name)).collect_vec();
    let plain = tar(&files.iter().map(|(bytes, name)| (&**name, &**bytes)).collect_vec());
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (bytes, name) in &files {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(bytes).unwrap();
    }
    let all = |encoder: &mut dyn Read| {
        let mut bytes = Vec::new();
        encoder.read_to_end(&mut bytes).unwrap();
        bytes
    };
    [
        ("tar.gz", gzip(&plain)),
        ("tar.bz2", all(&mut bzip2::read::BzEncoder::new(&*plain, bzip2::Compression::fast()))),
        ("tar.xz", all(&mut liblzma::read::XzEncoder::new(&*plain, 0))),
        ("tar.zst", zstd::encode_all(&*plain, 1).unwrap()),
        ("zip", zip.finish().unwrap().into_inner()),
        ("tar", plain),
    ]
}

fn conform(layout: Layout) {
    let scratch = Scratch::new();
    (layout.write)(&scratch);
    check(&scratch, &layout);
    // These two refer to files that an archive of them would lack.
    if layout.name == "job" || scratch.path("elsewhere").exists() {
        return;
    }
    for (suffix, bytes) in archives(&scratch) {
        let (packed, name) = (Scratch::new(), format!("corpus.{suffix}"));
        packed.write(&format!("in/{name}"), bytes);
        check(&packed, &Layout { name: "archive", shard: &name, given: &name, ..layout });
    }
}

fn check(scratch: &Scratch, layout: &Layout) {
    let text = layout.text;
    let [shard, given] = [layout.shard, layout.given]
        .map(|name| format!("~/in/{name}").trim_end_matches('/').to_owned());

    let expected = CORPUS
        .iter()
        .map(|(key, seconds, text)| format!("file://{shard}|{key}|{seconds:?}|{text}"))
        .collect_vec();
    // A manifest beside the shard is in another layout than the shard.
    let forced = (given == shard).then(|| format!("'{given}', {{layout: '{}'}}", layout.name));
    for input in ["'~/in'".into(), format!("'{given}'")].into_iter().chain(forced) {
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
        assert_eq!((rows, usage.decodes), (vec![expected.to_owned()], 0), "{shard}: {query}");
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
    ($($test:ident: $name:literal, $shard:literal $(by $given:literal)?, $text:literal, $write:expr;)*) => {$(
        #[test]
        fn $test() {
            conform(Layout { name: $name, shard: $shard, given: [$($given,)? $shard][0], text: $text, write: $write });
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
    parquet_with_bytes: "parquet", "data/train.parquet", "text", |s| _ = s.write("in/data/train.parquet", parquet());
    saved_to_disk: "arrow", "data-00000-of-00001.arrow", "text", |s| {
        let batch = ParquetRecordBatchReader::try_new(bytes::Bytes::from(parquet()), 3).unwrap().next().unwrap().unwrap();
        let mut writer = arrow::ipc::writer::StreamWriter::try_new(Vec::new(), &batch.schema()).unwrap();
        writer.write(&batch).unwrap();
        s.write("in/data-00000-of-00001.arrow", writer.into_inner().unwrap()).write("in/state.json", "{}");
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
        s.write("in/manifest.json", nemo_manifest());
    };
    nemo_tarred: "archive", "audio_0.tar" by "tarred_audio_manifest.json", "text", |s| _ = s.write("in/audio_0.tar", audio_tar()).write("in/tarred_audio_manifest.json", nemo_manifest());
    lhotse_shar: "archive", "recording.000000.tar" by "cuts.000000.jsonl.gz", "text", |s| {
        s.write("in/recording.000000.tar", audio_tar()).write("in/cuts.000000.jsonl.gz", gzip(lines(cut).as_bytes()));
    };
    list_of_transcripts: "transcripts", "", "text", |s| {
        write_audio(s, "");
        s.write("in/transcripts.tsv", lines(|key, _, text| format!("{key}\t{text}")));
    };
    stm: "stm", "all.stm", "text", |s| {
        write_audio(s, "wav/");
        s.write("in/all.stm", lines(|key, seconds, text| format!("{key} 1 host 0 {seconds} {text}")));
    };
    gigaspeech: "gigaspeech", "GigaSpeech.json", "text", |s| {
        write_audio(s, "audio/");
        let audios = lines(|key, seconds, text| {
            format!(r#"{{"path": "audio/{key}.wav", "segments": [{{"sid": "{key}", "begin_time": 0, "end_time": {seconds}, "text_tn": {text:?}}}]}}"#)
        });
        s.write("in/GigaSpeech.json", format!(r#"{{"audios": [{}]}}"#, audios.lines().join(",")));
    };
    speechbrain: "speechbrain", "train.json", "text", |s| {
        write_audio(s, "");
        let entries = lines(|key, _, text| format!(r#""{key}": {{"wav": "{key}.wav", "words": {text:?}}}"#));
        s.write("in/train.json", format!("{{{}}}", entries.lines().join(",")));
    };
    kaldi_ark: "kaldi", "wav.scp", "text", |s| {
        let (mut ark, mut table) = (Vec::new(), String::new());
        for (key, seconds, _) in CORPUS {
            ark.extend(format!("{key} ").bytes());
            table += &format!("{key} wav.ark:{}\n", ark.len());
            ark.extend(tone(seconds));
        }
        s.write("in/wav.ark", ark).write("in/wav.scp", table).write("in/text", lines(|key, _, text| format!("{key} {text}")));
    };
    lhotse_cuts: "lhotse", "cuts.jsonl.gz", "text", |s| {
        write_audio(s, "wavs/");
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
