//! Holds each `bundle` command that a message quotes to the real parser and the shipped recipes.

use std::path::Path;

use clap::{CommandFactory, Parser};

use crate::cli::Cli;
use crate::cli::selection::DEFAULT_RECIPE;
use crate::recipe::{Family, Place};

/// Each quoted command, and each that `doctor` puts together from words.
fn commands(source: &str) -> Vec<Vec<String>> {
    let code = source.lines().map(str::trim).filter(|line| !line.starts_with("//"));
    let code = code.collect::<Vec<_>>().join("\n").replace("\\\n", "").replace("\\\"", "\"");
    let code = code.replace("`bundle {command}", "`bundle build");
    let quoted =
        code.split("`bundle ").skip(1).map(|rest| rest.split('`').next().unwrap().to_owned());
    let built = code.split("subject.command(&[").skip(1);
    let built =
        built.map(|rest| rest.split(']').next().unwrap().replace(',', "").replace('&', "{"));
    let filled = |word: String| if word.contains('{') { "NAME".to_owned() } else { word };
    let words = |command: String| shlex::split(&command).unwrap().into_iter().map(filled).collect();
    quoted.chain(built).map(words).collect()
}

fn fault(words: &[String]) -> Option<String> {
    // A bare name only mentions the command.
    if let [name] = words {
        return Cli::command()
            .find_subcommand(name)
            .is_none()
            .then(|| "no such command".to_owned());
    }
    if let Err(error) =
        Cli::try_parse_from(["bundle"].into_iter().chain(words.iter().map(String::as_str)))
    {
        return Some(error.to_string());
    }
    let value_of = |flag: &'static str| {
        let pairs = words.windows(2).filter(move |pair| pair[0] == flag);
        pairs.map(|pair| pair[1].clone()).filter(|value| !value.contains(char::is_uppercase))
    };
    let family = Family::open(Place::shipped(DEFAULT_RECIPE)).unwrap();
    let recipe = family.select(&value_of("--with").collect::<Vec<_>>(), &[]);
    let chosen = recipe
        .and_then(|recipe| recipe.choose_output(value_of("--output").next().as_deref()).map(drop));
    chosen.err().map(|error| error.to_string())
}

#[test]
fn every_command_in_a_message_parses() {
    let files = walkdir::WalkDir::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    let (mut count, mut faults) = (0, Vec::new());
    for file in files
        .into_iter()
        .flatten()
        .filter(|file| file.path().is_file() && !file.path().ends_with(file!()))
    {
        for words in commands(&fs_err::read_to_string(file.path()).unwrap()) {
            count += 1;
            faults.extend(
                fault(&words).map(|fault| format!("{}: {words:?}: {fault}", file.path().display())),
            );
        }
    }
    assert!(count > 40 && faults.is_empty(), "of {count}:\n{}", faults.join("\n"));
}

#[test]
fn a_flag_without_its_value_or_an_option_that_is_not_offered_is_caught() {
    for message in
        ["`bundle image --driver`", "`bundle build --with sycl=newest`", "`bundle repair`"]
    {
        assert!(fault(&commands(message)[0]).is_some(), "{message}");
    }
}
