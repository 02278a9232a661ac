//! `FROM t` on its own, which DuckDB's users type for `SELECT * FROM t`. DataFusion parses it, and selects no column.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Select, SelectFlavor, SelectItem, VisitorMut};

/// Gives each such query all columns.
pub struct SelectAll;

impl VisitorMut for SelectAll {
    type Break = Infallible;

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        if select.flavor == SelectFlavor::FromFirstNoSelect {
            select.flavor = SelectFlavor::Standard;
            select.projection = vec![SelectItem::Wildcard(Default::default())];
        }
        ControlFlow::Continue(())
    }
}
