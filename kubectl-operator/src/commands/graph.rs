//! Draws upgrade graphs as text, Mermaid and DOT.

use itertools::Itertools;

use crate::packages::{Channel, EdgeKind};
use crate::terminal::{brief, table};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Drawing {
    Text,
    Mermaid,
    Dot,
}

impl Drawing {
    pub fn draw(self, channels: &[&Channel]) -> String {
        let numbered = channels.iter().enumerate();
        match self {
            Self::Text => channels.iter().map(|channel| text(channel)).join("\n\n"),
            Self::Mermaid => format!("flowchart LR\n{}", numbered.map(|(id, it)| mermaid(id, it)).join("\n")),
            Self::Dot => {
                format!("digraph {{\n  rankdir=LR\n{}\n}}", numbered.map(|(id, it)| dot(id, it)).join("\n"))
            }
        }
    }
}

fn text(channel: &Channel) -> String {
    let arriving = channel.edges.iter().into_group_map_by(|edge| &edge.to);
    let rows = channel.versions.iter().map(|version| {
        let mut sources = arriving
            .get(version)
            .into_iter()
            .flatten()
            .map(|edge| match (&edge.range, edge.kind) {
                (Some(range), _) => format!("any of {range}"),
                (None, EdgeKind::Skips) => format!("{} (skipped)", edge.from),
                (None, _) => edge.from.clone(),
            })
            .unique();
        vec![
            version.clone(),
            if arriving.contains_key(version) {
                format!("← {}", sources.join(", "))
            } else {
                String::new()
            },
        ]
    });
    format!("{}:\n  {}", brief(&channel.name, 253), table(rows).replace('\n', "\n  "))
}

/// Each edge as the places of its two versions, with a label unless it is a plain `replaces`.
fn arrows(channel: &Channel) -> impl Iterator<Item = (usize, usize, Option<&str>)> {
    let nodes = channel.nodes();
    let place = move |version: &String| nodes.iter().position(|it| *it == version);
    channel.edges.iter().filter_map(move |edge| {
        let label = edge.range.as_deref().or((edge.kind == EdgeKind::Skips).then_some("skips"));
        Some((place(&edge.from)?, place(&edge.to)?, label))
    })
}

fn mermaid(id: usize, channel: &Channel) -> String {
    let quoted = for_mermaid;
    let nodes = channel
        .nodes()
        .into_iter()
        .enumerate()
        .map(|(place, it)| format!("    c{id}v{place}[\"{}\"]", quoted(it)));
    let edges = arrows(channel).map(|(from, to, label)| match label {
        Some(label) => format!("    c{id}v{from} -. \"{}\" .-> c{id}v{to}", quoted(label)),
        None => format!("    c{id}v{from} --> c{id}v{to}"),
    });
    format!("  subgraph c{id} [\"{}\"]\n{}\n  end", quoted(&channel.name), nodes.chain(edges).join("\n"))
}

fn dot(id: usize, channel: &Channel) -> String {
    let quoted = for_dot;
    let nodes = channel
        .nodes()
        .into_iter()
        .enumerate()
        .map(|(place, it)| format!("    c{id}v{place} [label=\"{}\"]", quoted(it)));
    let edges = arrows(channel).map(|(from, to, label)| match label {
        Some(label) => format!("    c{id}v{from} -> c{id}v{to} [style=dashed, label=\"{}\"]", quoted(label)),
        None => format!("    c{id}v{from} -> c{id}v{to}"),
    });
    format!(
        "  subgraph cluster_{id} {{\n    label=\"{}\"\n{}\n  }}",
        quoted(&channel.name),
        nodes.chain(edges).join("\n")
    )
}

/// Text for between Mermaid's quotes.
pub fn for_mermaid(text: &str) -> String {
    let escape = |c: char| {
        if c.is_alphanumeric() || " .-=".contains(c) { c.into() } else { format!("#{};", u32::from(c)) }
    };
    text.chars().map(escape).collect()
}

/// Text for between DOT's.
pub fn for_dot(text: &str) -> String {
    brief(text, 253).replace('\\', "\\\\").replace('"', "\\\"")
}
