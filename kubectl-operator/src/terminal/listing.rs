//! Prints lists as kubectl does: `-o`, `--sort-by`, `--no-headers` and `--watch`.

use std::collections::HashMap;
use std::pin::pin;

use anyhow::{Result, ensure};
use comfy_table::Table;
use comfy_table::presets::NOTHING;
use futures::{Stream, StreamExt};
use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};

use super::{brief, note, out, print_json, print_yaml, reader_has_left};
use crate::connection::explain;

/// Something that is listed.
pub trait Row {
    const COLUMNS: &[&str];
    /// Those that `-o wide` adds.
    const WIDE: &[&str] = &[];
    /// Those that a wrapper puts before another row's.
    const LEADING: &[&str] = &[];

    /// For all of the columns. With `wide`, long text is left whole.
    fn cells(&self, wide: bool) -> Vec<String>;
    /// For `-o name`.
    fn name(&self) -> String;
    /// For `-o json`, `-o yaml` and `--sort-by`.
    fn document(&self) -> Value;
}

/// A resource without the field managers' bookkeeping.
pub fn document(resource: &impl Serialize) -> Value {
    let mut document = json!(resource);
    document["metadata"].as_object_mut().map(|metadata| metadata.remove("managedFields"));
    document
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Wide,
    Json,
    Yaml,
    Name,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct ListFlags {
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    pub output: Format,
    /// Sort by a column, or by a field such as .metadata.creationTimestamp
    #[arg(long, value_name = "COLUMN|.PATH")]
    pub sort_by: Option<String>,
    /// Leave out the table's first line
    #[arg(long)]
    pub no_headers: bool,
}

impl ListFlags {
    /// Prints the rows, or says `empty` on stderr.
    pub fn print<R: Row>(&self, rows: &[R], empty: &str) -> Result<()> {
        let rows = self.sorted(rows)?;
        let list = || json!({"apiVersion": "v1", "kind": "List", "items": rows.iter().map(|row| row.document()).collect_vec()});
        match self.output {
            Format::Json => print_json(&list())?,
            Format::Yaml => print_yaml(&[list()])?,
            _ if rows.is_empty() => note!("{empty}"),
            _ => self.print_lines(&rows, !self.no_headers, &mut Vec::new()),
        }
        Ok(())
    }

    /// Prints the rows, and then each one that changes, until the user stops it.
    pub async fn watch<R: Row>(
        &self,
        changes: impl Stream<Item = ()>,
        fetch: impl AsyncFn() -> Result<Vec<R>>,
    ) -> Result<()> {
        let (mut changes, mut widths) = (pin!(changes), Vec::new());
        let (mut rows, mut known) = (fetch().await?, HashMap::new());
        loop {
            let before =
                std::mem::replace(&mut known, rows.iter().map(|row| (row.name(), row.document())).collect());
            before
                .keys()
                .filter(|name| !known.contains_key(*name))
                .for_each(|name| note!("{name} was deleted"));
            let mut news = self.sorted(&rows)?;
            news.retain(|row| before.get(&row.name()) != known.get(&row.name()));
            match self.output {
                _ if news.is_empty() => {}
                Format::Json => news.iter().try_for_each(|row| print_json(&row.document()))?,
                Format::Yaml => {
                    out!("---");
                    print_yaml(&news.iter().map(|row| row.document()).collect_vec())?;
                }
                _ => self.print_lines(&news, !self.no_headers && widths.is_empty(), &mut widths),
            }
            if reader_has_left() {
                return Ok(());
            }
            changes.next().await;
            match fetch().await {
                Ok(fresh) => rows = fresh,
                Err(error) => note!("warning: {}", explain(&error)),
            }
        }
    }

    fn print_lines<R: Row>(&self, rows: &[&R], with_header: bool, widths: &mut Vec<u16>) {
        if self.output == Format::Name {
            return rows.iter().for_each(|row| out!("{}", brief(&row.name(), usize::MAX)));
        }
        let wide = self.output == Format::Wide;
        let header = R::LEADING
            .iter()
            .chain(R::COLUMNS)
            .chain(R::WIDE.iter().filter(|_| wide))
            .map(ToString::to_string)
            .collect_vec();
        let cells = rows.iter().map(|row| row.cells(wide).into_iter().take(header.len()).collect());
        out!("{}", aligned(with_header.then(|| header.clone()).into_iter().chain(cells), widths));
    }

    fn sorted<'a, R: Row>(&self, rows: &'a [R]) -> Result<Vec<&'a R>> {
        let Some(key) = &self.sort_by else { return Ok(rows.iter().collect()) };
        let columns = || R::LEADING.iter().chain(R::COLUMNS).chain(R::WIDE);
        let column = columns().position(|column| column.eq_ignore_ascii_case(key));
        let pointer =
            format!("/{}", key.trim_matches(['{', '}', '.']).replace(['.', '['], "/").replace(']', ""));
        let value = |row: &R| match column {
            Some(column) => row.cells(true).get(column).cloned(),
            None => row
                .document()
                .pointer(&pointer)
                .map(|it| it.as_str().map_or_else(|| it.to_string(), Into::into)),
        };
        let keyed = rows.iter().map(|row| (value(row), row)).collect_vec();
        let is_known = rows.is_empty() || keyed.iter().any(|(value, _)| value.is_some());
        ensure!(is_known, "cannot sort by {key:?}: it is no field, and none of {}", columns().join(", "));
        let rank = |value: &Option<String>| {
            let text = value.clone().unwrap_or_default();
            (number(&text), text.parse::<olm_resolve::Version>().ok(), text)
        };
        Ok(keyed.into_iter().sorted_by_cached_key(|(value, _)| rank(value)).map(|(_, row)| row).collect())
    }
}

/// An integer, or an age in seconds.
fn number(text: &str) -> Option<i64> {
    let units = [("", 1), ("s", 1), ("m", 60), ("h", 3600), ("d", 86_400)];
    units
        .into_iter()
        .find_map(|(unit, factor)| text.strip_suffix(unit)?.parse::<i64>().ok()?.checked_mul(factor))
}

/// Rows as aligned columns, each cell on one line.
pub fn table(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    aligned(rows, &mut Vec::new())
}

/// `widths` carries the columns' widths from one batch of a watch to the next.
fn aligned(rows: impl IntoIterator<Item = Vec<String>>, widths: &mut Vec<u16>) -> String {
    let mut table = Table::new();
    let pad = |(column, cell): (usize, String)| {
        format!("{:1$}", brief(&cell, 4000), widths.get(column).copied().map_or(0, usize::from))
    };
    table
        .load_style(NOTHING)
        .add_rows(rows.into_iter().map(|row| row.into_iter().enumerate().map(pad).collect_vec()));
    table.column_iter_mut().for_each(|column| {
        column.set_padding((0, 3));
    });
    *widths = table.column_max_content_widths();
    table.trim_fmt()
}
