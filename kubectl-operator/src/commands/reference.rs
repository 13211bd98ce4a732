//! The command reference, as Markdown made from the commands' own help.

use anyhow::Result;
use clap::{Arg, Command};
use itertools::Itertools;

use crate::terminal::out;

pub fn print(root: Command) -> Result<()> {
    out!("# Command reference\n");
    out!("Every command of the [kubectl plugin](plugin.md). This page is generated, by");
    out!("`cargo run -q -p kubectl-operator -- reference > docs/commands.md`.\n");
    out!("|Command|What it does|\n|-|-|");
    for command in visible(&root) {
        out!("|[`{0}`](#{0})|{1}|", command.get_name(), command.get_about().unwrap_or_default());
    }
    out!("\n## Flags of every command");
    print_arguments(&root);
    visible(&root).for_each(|command| print_command(command, command.get_name()));
    Ok(())
}

fn visible(parent: &Command) -> impl Iterator<Item = &Command> {
    parent.get_subcommands().filter(|command| !command.is_hide_set())
}

fn print_command(command: &Command, path: &str) {
    let about = command.get_long_about().or(command.get_about()).unwrap_or_default().to_string();
    out!("\n{} {path}\n\n{}.", if path.contains(' ') { "###" } else { "##" }, about.trim_end_matches('.'));
    if !command.has_subcommands() {
        let words = command.get_positionals().map(|it| match it.is_required_set() {
            true => format!(" {}", placeholder(it)),
            false => format!(" [{}]", placeholder(it)),
        });
        out!("\n```sh\nkubectl operator {path}{}\n```", words.collect::<String>());
    }
    print_arguments(command);
    visible(command).for_each(|child| print_command(child, &format!("{path} {}", child.get_name())));
}

fn placeholder(argument: &Arg) -> String {
    argument
        .get_value_names()
        .map_or_else(|| argument.get_id().as_str().to_uppercase(), |names| names.iter().join(" "))
}

fn print_arguments(command: &Command) {
    let arguments =
        command.get_arguments().filter(|it| !it.is_hide_set()).sorted_by_key(|it| !it.is_positional());
    for (place, argument) in arguments.enumerate() {
        if place == 0 {
            out!("\n|Argument|Meaning|\n|-|-|");
        }
        let takes_value = argument.get_action().takes_values();
        let names = (argument.get_short().map(|short| format!("-{short},")).into_iter())
            .chain(argument.get_long().map(|long| format!("--{long}")))
            .chain(takes_value.then(|| placeholder(argument)))
            .join(" ");
        let mut meaning =
            argument.get_help().unwrap_or_default().to_string().replace('<', "&lt;").replace('*', "\\*");
        let choices =
            argument.get_possible_values().iter().map(|it| format!("`{}`", it.get_name())).join(", ");
        let default = argument.get_default_values().iter().map(|it| it.display()).join(",");
        let variable = argument.get_env().unwrap_or_default().display().to_string();
        for (label, value) in [("one of", choices), ("default:", default), ("env:", variable)] {
            if takes_value && !value.is_empty() {
                meaning += &format!(" [{label} {value}]");
            }
        }
        out!("|`{}`|{}|", names.replace('|', "\\|"), meaning.replace('|', "\\|"));
    }
}
