//! Long queries and large or hostile results at the command line.

use itertools::Itertools;

use crate::support::Scratch;

#[test]
fn a_chain_of_conditions_runs_and_one_of_sums_is_refused() {
    let scratch = Scratch::new();
    let run = |query: String| scratch.write("q.sql", query).earrow("sql --format csv -f q.sql");
    let conditions = (0..12_000).map(|n| format!("{n} = 11999")).join(" OR ");
    assert_eq!(run(format!("SELECT 1 AS n WHERE {conditions}")).exits(0).stdout, "n\n1\n");
    assert_eq!(
        run(format!("SELECT {} AS n", ["1"; 1000].join(" + "))).exits(0).stdout,
        "n\n1000\n"
    );
    run(format!("SELECT {}", vec!["1"; 200_000].join(" + ")))
        .refuses("a chain of more than 1000 operators");
    run(["SELECT 1"; 5000].join(" UNION ALL "))
        .refuses("a chain of more than 1000 operators or UNIONs");
}

#[test]
fn one_wide_cell_does_not_widen_every_row() {
    let query =
        "SELECT CASE value WHEN 0 THEN repeat('x', 1000000) ELSE 'y' END AS t FROM range(0, 200)";
    let printed = Scratch::new().run(&["sql", query]).exits(0).stdout;
    assert_eq!(printed.matches('y').count(), 199);
    assert!(printed.len() < 30_000_000);
}

#[test]
fn a_columns_name_cannot_steer_the_terminal() {
    let printed = Scratch::new().run(&["sql", "SELECT 1 AS \"\u{1b}[31m\""]).exits(0).stdout;
    assert!(printed.contains("[31m") && !printed.contains('\u{1b}'));
}
