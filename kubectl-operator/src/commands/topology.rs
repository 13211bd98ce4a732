//! `graph`.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;

use super::graph::{Drawing, for_dot, for_mermaid};
use crate::connection::Connection;
use crate::extensions::integrations::{Link, links};
use crate::extensions::{self, State};
use crate::terminal::{note, out};

#[derive(Debug, clap::Args)]
pub struct Graph {
    /// The form of the output
    #[arg(short, long, value_name = "FORM", default_value = "text")]
    output: Drawing,
}

impl Graph {
    pub async fn run(self, cluster: &Connection) -> Result<()> {
        let all = extensions::list(cluster, "").await?;
        let links: Vec<_> = all.iter().flat_map(links).collect();
        let mut titles: BTreeMap<_, _> =
            links.iter().map(|it| (it.to.clone(), format!("{} (missing)", it.to))).collect();
        titles.extend(all.into_iter().map(State::from).map(|state| {
            let remarks = [(!state.ready).then_some(&*state.status), state.automatic.then_some("automatic")];
            let remarks = remarks.into_iter().flatten().map(|remark| format!("({remark})"));
            (
                state.name.clone(),
                [state.name.clone()].into_iter().chain(state.version.clone()).chain(remarks).join(" "),
            )
        }));
        match draw(self.output, &titles, &links) {
            nothing if nothing.is_empty() => note!("No extensions are installed"),
            drawing => out!("{drawing}"),
        }
        Ok(())
    }
}

/// `titles` has every extension that a link names.
fn draw(form: Drawing, titles: &BTreeMap<String, String>, links: &[Link]) -> String {
    let places: BTreeMap<_, _> = titles.keys().zip(0..).collect();
    let (nodes, edges) = (
        titles.values().enumerate(),
        links.iter().map(|it| (places[&it.from], places[&it.to], &it.integration)),
    );
    match form {
        Drawing::Text => {
            let leaving = links.iter().into_group_map_by(|link| &link.from);
            let line = |Link { to, integration, .. }: &&Link| match integration {
                Some(name) => format!("  integrates with {to}, as {name}"),
                None => format!("  depends on {to}"),
            };
            let entry = |(name, title): (&String, &String)| {
                [title.clone()]
                    .into_iter()
                    .chain(leaving.get(name).into_iter().flatten().map(line))
                    .join("\n")
            };
            titles.iter().map(entry).join("\n")
        }
        Drawing::Mermaid => {
            let nodes = nodes.map(|(place, title)| format!("  e{place}[\"{}\"]", for_mermaid(title)));
            let edges = edges.map(|(from, to, name)| match name {
                Some(name) => format!("  e{from} -. \"{}\" .-> e{to}", for_mermaid(name)),
                None => format!("  e{from} --> e{to}"),
            });
            ["flowchart LR".to_owned()].into_iter().chain(nodes).chain(edges).join("\n")
        }
        Drawing::Dot => {
            let nodes = nodes.map(|(place, title)| format!("  e{place} [label=\"{}\"]", for_dot(title)));
            let edges = edges.map(|(from, to, name)| match name {
                Some(name) => format!("  e{from} -> e{to} [style=dashed, label=\"{}\"]", for_dot(name)),
                None => format!("  e{from} -> e{to}"),
            });
            ["digraph {\n  rankdir=LR".to_owned()].into_iter().chain(nodes).chain(edges).join("\n") + "\n}"
        }
    }
}
