//! `podnamed completions`: a script for the shell, and the words that kubectl asks its plugins for.

use clap::{Arg, ArgMatches, Command, value_parser};
use clap_complete::Shell;

use super::Error;
use super::output::print;

pub(super) fn command() -> Command {
    Command::new("completions")
        .about("Print a completion script for a shell")
        .arg(
            Arg::new("SHELL")
                .required(true)
                .value_parser(value_parser!(Shell)),
        )
        .after_help(
            "Example:\n  source <(podnamed completions bash)\n\n\
            For `kubectl podnamed`, link this program into your PATH as kubectl_complete-podnamed.",
        )
}

pub(super) fn run(matches: &ArgMatches) -> Result<(), Error> {
    let mut script = Vec::new();
    if let Some(&shell) = matches.get_one::<Shell>("SHELL") {
        clap_complete::generate(shell, &mut super::command(), "podnamed", &mut script);
    }
    print(|out| out.write_all(&script))
}

/// kubectl passes the words so far, of which the last is unfinished, and reads a choice from each
/// line. The last line tells the shell whether to offer files.
pub(super) fn for_kubectl(mut podnamed: Command) -> Result<(), Error> {
    const FILES: &str = ":0";
    const NO_FILES: &str = ":4";
    podnamed.build();
    let words = std::env::args_os().skip(1);
    let mut words = Vec::from_iter(words.map(|it| it.to_string_lossy().into_owned()));
    let begun = words.pop().unwrap_or_default();
    let command = words.first().and_then(|it| podnamed.find_subcommand(it));
    let flags =
        (command.into_iter().flat_map(Command::get_arguments)).filter(|it| !it.is_hide_set());
    let flags = Vec::from_iter(flags);
    let long = |flag: &Arg| Some(format!("--{}", flag.get_long()?));
    let awaits_value = flags.iter().copied().find(|flag| {
        let spellings = [long(flag), flag.get_short().map(|it| format!("-{it}"))];
        let takes_next = flag.get_action().takes_values() && !flag.is_require_equals_set();
        takes_next && spellings.contains(&words.last().cloned())
    });
    let choices: Vec<String> = match (command, awaits_value) {
        (None, _) => (podnamed.get_subcommands().map(|it| it.get_name().into())).collect(),
        (_, Some(flag)) => Vec::from_iter(
            flag.get_possible_values()
                .iter()
                .map(|it| it.get_name().into()),
        ),
        (_, None) => flags.into_iter().filter_map(long).collect(),
    };
    let value_names = awaits_value
        .and_then(Arg::get_value_names)
        .unwrap_or_default();
    let takes_file = value_names.iter().any(|name| name.ends_with("FILE"));
    print(|out| {
        for choice in choices.iter().filter(|it| it.starts_with(&begun)) {
            writeln!(out, "{choice}")?;
        }
        writeln!(out, "{}", if takes_file { FILES } else { NO_FILES })
    })
}
