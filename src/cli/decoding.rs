//! The decoding flags of `earrow transcribe`: one for each of [`DecodeOptions::DECLARED`].

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};

use crate::models::asr::{DecodeOption, DecodeOptions, Values};

/// The names and values of the options that were given.
pub struct DecodingFlags(pub Vec<(String, String)>);

fn flag(DecodeOption { name, values, default, help }: &DecodeOption) -> Arg {
    let (arg, long) = (Arg::new(name).help(help), name.replace('_', "-"));
    let valued = |arg: Arg, value_name| match *default {
        // Free text may begin with anything.
        "" => arg.value_name(value_name).allow_hyphen_values(true),
        _ => arg.value_name(value_name).help(format!("{help} [default: {default}]")),
    };
    let switch =
        |arg: Arg, value| arg.action(ArgAction::Set).num_args(0).default_missing_value(value);
    // Without its feature `string`, clap takes only names that live as long as the program.
    let (arg, long): (_, &str) = match values {
        Values::Choice(words) => (valued(arg, &*words.join("|").leak()), long.leak()),
        Values::Integer(_) => (valued(arg, "N"), long.leak()),
        Values::Text => (valued(arg, "TEXT"), long.leak()),
        Values::Switch if *default == "true" => {
            let help = format!("Turn off this default: {help}");
            (switch(arg, "false").help(help), format!("no-{long}").leak())
        }
        Values::Switch => (switch(arg, "true"), long.leak()),
    };
    arg.long(long)
}

impl Args for DecodingFlags {
    fn augment_args(command: Command) -> Command {
        command.args(DecodeOptions::DECLARED.iter().map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for DecodingFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |option: &DecodeOption| {
            Some((option.name.into(), matches.get_one::<String>(option.name)?.clone()))
        };
        Ok(Self(DecodeOptions::DECLARED.iter().filter_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|given| self.0.extend(given.0))
    }
}
