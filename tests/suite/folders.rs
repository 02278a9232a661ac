//! A job's folder that is damaged or half copied: every row once, or a refusal, and good data stays.

use std::fs;

use earrow::{Resources, Session};

use crate::support::{SECONDS, Scratch, assert_contains, noise};

const RUN: &str = "run r.sql in -o out --partition-by second";
const COUNT: &str = "SELECT count(*) FROM read_dataset('~/out')";

/// A job of two commits, each of one recording and two files of rows.
fn done() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("r.sql", SECONDS).write("in/a.wav", noise(1, 2)).earrow(RUN).exits(0);
    scratch.write("in/b.wav", noise(2, 2)).earrow(RUN).exits(0);
    scratch
}

fn first_file(scratch: &Scratch) -> String {
    format!("out/data/{}", scratch.files("out/data")[0])
}

#[test]
fn a_table_that_is_away_is_waited_for() {
    let scratch = done();
    let before = scratch.files("out");
    scratch.rename("out/data", "away").earrow(RUN).refuses("out/data is gone; put it back");
    scratch.rename("away", "out/data").earrow(RUN).exits(0).says("nothing new");
    assert_eq!(scratch.files("out"), before);
}

#[test]
fn a_part_counts_again_if_its_file_is_back_before_it_is_redone() {
    let scratch = done();
    let (file, before) = (first_file(&scratch), scratch.files("out/data"));
    scratch
        .rename(&file, "away")
        .earrow("run r.sql in/b.wav -o out")
        .exits(0)
        .says("are gone or have changed");
    assert_eq!((scratch.rows(COUNT), scratch.plain_count("out/data")), (vec!["2".to_owned()], 2));
    scratch.rename("away", &file).earrow(RUN).exits(0).says("nothing new").says("has 4 rows");
    assert_eq!(scratch.files("out/data"), before);
}

#[test]
fn a_file_with_its_size_and_other_content_is_done_again() {
    let damages: [fn(&mut Vec<u8>); 2] = [|bytes| bytes.fill(0), |bytes| bytes[30] ^= 1];
    for damage in damages {
        let scratch = done();
        scratch.edit(&first_file(&scratch), damage).earrow(RUN).exits(0).says("done: 1 recordings");
        assert_eq!(
            (scratch.plain_count("out/data"), scratch.files("out/_earrow/staging").len()),
            (4, 0)
        );
    }
}

#[test]
fn a_log_that_is_cut_short_or_damaged_is_refused_until_it_is_overwritten() {
    let last = "out/_earrow/commits/0000000002.json";
    type Damage<'a> = &'a dyn Fn(&Scratch);
    let damages: [(Damage<'_>, &str); 3] = [
        (&|scratch| fs::remove_file(scratch.path(last)).unwrap(), "is in no commit marker"),
        (&|scratch| _ = scratch.write(last, ""), "the commit marker is damaged"),
        (
            &|scratch| {
                _ = scratch.edit(last, |json| {
                    *json =
                        String::from_utf8_lossy(json).replace("status/", "status/../../in/").into()
                })
            },
            "it names status/../../in/",
        ),
    ];
    for (damage, message) in damages {
        let scratch = done();
        damage(scratch.write("out/data/notes.txt", "mine"));
        let before = scratch.files("out");
        scratch.earrow(RUN).refuses(message);
        assert_contains(&scratch.error(COUNT), message);
        scratch.earrow(&format!("{RUN} --overwrite -p lable=x")).refuses("no parameter 'lable'");
        assert_eq!(scratch.files("out"), before);

        scratch.earrow(&format!("{RUN} --overwrite")).exits(0).says("has 4 rows");
        fs::remove_file(scratch.path("out/data/notes.txt")).unwrap();
        assert_eq!(scratch.plain_count("out/data"), 4);
    }
}

#[test]
fn overwrite_carries_on_with_what_the_same_command_began() {
    let (scratch, overwrite) = (done(), format!("{RUN} --overwrite"));
    scratch.earrow(&overwrite).exits(0).says("done: 2 recordings");
    // A kill before the run's last marker.
    let last = scratch.files("out/_earrow/commits").pop().unwrap();
    fs::remove_file(scratch.path("out/_earrow/commits").join(last)).unwrap();
    scratch.earrow(&overwrite).exits(0).says("nothing new");
    scratch.earrow(&overwrite).exits(0).says("done: 2 recordings");
}

#[tokio::test]
async fn a_view_follows_files_that_a_rerun_publishes_or_replaces() {
    let scratch = done();
    let file = first_file(&scratch);
    scratch
        .rename(&file, &format!("out/_earrow/staging/{}.staged", file.rsplit('/').next().unwrap()));
    let session = Session::new(Resources::default()).unwrap();
    let view =
        format!("CREATE VIEW v AS SELECT * FROM read_dataset('{}')", scratch.path("out").display());
    session.sql(&view).await.unwrap();
    let rows = async || {
        session.sql("SELECT DISTINCT src_key, second FROM v").await.unwrap().count().await.unwrap()
    };
    scratch.earrow(RUN).exits(0);
    assert_eq!(rows().await, 4);
    scratch.write("in/a.wav", noise(1, 3)).earrow(RUN).exits(0);
    assert_eq!(rows().await, 5);
}
