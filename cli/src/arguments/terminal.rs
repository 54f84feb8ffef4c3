//! `maia terminal`.

use std::ffi::OsString;

use clap::{Arg, ArgAction, ArgGroup, ArgMatches, Args, FromArgMatches, Subcommand, value_parser};
use maia_api::terminal::{Cursor, Input};
use maia_api::{Method, Span};

use super::Changing;
use super::policy::Policy;
use super::session::{Entry, Listing, Reference, Target};

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum TerminalCommand {
    #[command(about = Method::TerminalCreate.summary())]
    Create {
        #[command(flatten)]
        entry: Entry,
        #[command(flatten)]
        size: Dimensions,
        /// Attach to it at once
        #[arg(long, short)]
        attach: bool,
        #[command(flatten)]
        leaving: Leaving,
        /// The program and its arguments [default: your shell]
        #[arg(trailing_var_arg = true)]
        command: Vec<OsString>,
        #[command(flatten)]
        changing: Changing,
        #[command(flatten)]
        policy: Box<Policy>,
    },
    #[command(about = Method::TerminalList.summary())]
    List(Listing),
    #[command(about = Method::TerminalAttach.summary())]
    Attach(Attach),
    #[command(about = Method::TerminalRead.summary())]
    Read {
        #[command(flatten)]
        reference: Reference,
        /// What is visible now, in place of what was printed
        #[arg(long, conflicts_with_all = ["after", "tail"])]
        screen: bool,
        /// Begin this many lines before the end
        #[arg(long, short = 'n', value_name = "LINES")]
        tail: Option<u32>,
        /// Begin at the `cursor` of an earlier --json result
        #[arg(long, alias = "since", value_name = "CURSOR", help_heading = "For scripts")]
        after: Option<Cursor>,
    },
    #[command(about = Method::TerminalWait.summary(), group = ArgGroup::new("goal").required(true))]
    Wait {
        #[command(flatten)]
        reference: Reference,
        /// Until this is in its history or on its screen. It may be there already
        #[arg(long = "match", value_name = "REGEX", group = "goal", allow_hyphen_values = true)]
        pattern: Option<String>,
        /// Until its program has ended
        #[arg(long, group = "goal")]
        exit: bool,
        /// Give up after this long, with status 74
        #[arg(long, value_name = "DURATION")]
        timeout: Option<Span>,
        /// Match only what came after the `cursor` of an earlier --json result
        #[arg(
            long,
            alias = "since",
            value_name = "CURSOR",
            conflicts_with = "exit",
            help_heading = "For scripts"
        )]
        after: Option<Cursor>,
    },
    /// Type into a terminal
    #[command(subcommand)]
    Input(InputCommand),
    #[command(about = Method::TerminalResize.summary())]
    Resize {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        size: Dimensions,
    },
    #[command(about = Method::TerminalSignal.summary(), group = ArgGroup::new("which").required(true))]
    Signal {
        #[command(flatten)]
        target: Target,
        /// hangup, interrupt, terminate, or a name or a number as `kill` takes it
        #[arg(value_name = "SIGNAL", group = "which")]
        name: Option<String>,
        /// The same, as a flag
        #[arg(long, short, group = "which")]
        signal: Option<String>,
    },
    #[command(about = Method::TerminalClose.summary())]
    Close {
        #[command(flatten)]
        target: Target,
        /// How long to wait after the hang-up [default: 5s]
        #[arg(long, value_name = "DURATION")]
        grace: Option<Span>,
    },
}

#[derive(Subcommand)]
pub(crate) enum InputCommand {
    #[command(about = Method::TerminalInputWrite.summary())]
    Write {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        typed: Typed,
        /// Type the bytes of standard input
        #[arg(long, conflicts_with_all = ["text", "keys", "paste"])]
        input_stdin: bool,
    },
}

#[derive(Args)]
pub(crate) struct Dimensions {
    /// 2 to 500
    #[arg(long, value_name = "COUNT")]
    pub(crate) columns: Option<u16>,
    /// 2 to 300
    #[arg(long, value_name = "COUNT")]
    pub(crate) rows: Option<u16>,
}

#[derive(Args)]
pub(crate) struct Attach {
    /// An ID, a unique prefix of one, a unique title, or `last`
    #[arg(value_name = "REF", default_value = "last")]
    pub(crate) terminal: String,
    /// Only watch
    #[arg(long, short, conflicts_with = "takeover")]
    pub(crate) read_only: bool,
    /// Become the one who types, even if someone else is
    #[arg(long, short, alias = "take-over")]
    pub(crate) takeover: bool,
    #[command(flatten)]
    pub(crate) leaving: Leaving,
}

#[derive(Args)]
pub(crate) struct Leaving {
    /// The key that detaches, as in C-] or F12
    #[arg(long, value_name = "KEY", env = "MAIA_DETACH_KEY", default_value = "Ctrl-\\")]
    pub(crate) detach_key: String,
}

/// In the order in which the flags were given, which a derived parser would lose.
pub(crate) struct Typed(pub(crate) Vec<Input>);

impl Args for Typed {
    fn augment_args(command: clap::Command) -> clap::Command {
        let flag = |name, value, help| {
            Arg::new(name)
                .long(name)
                .value_name(value)
                .help(help)
                .action(ArgAction::Append)
                .allow_hyphen_values(true)
        };
        command.args([
            flag("text", "TEXT", "Type this, exactly").value_parser(value_parser!(OsString)),
            flag("keys", "NAMES", "Press these, as in \"Escape Up C-c M-x F5 Enter\""),
            flag("paste", "TEXT", "Paste this, so that a shell or an editor takes its newlines as text"),
        ])
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Typed {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let places = |name| matches.indices_of(name).into_iter().flatten();
        let strings = |name| matches.get_many::<String>(name).into_iter().flatten().cloned();
        let texts =
            matches.get_many::<OsString>("text").into_iter().flatten().map(|it| Input::Text(it.into()));
        let mut all = Vec::from_iter(places("text").zip(texts));
        all.extend(places("keys").zip(strings("keys").map(Input::Keys)));
        all.extend(places("paste").zip(strings("paste").map(Input::Paste)));
        all.sort_by_key(|(place, _)| *place);
        Ok(Self(all.into_iter().map(|(_, input)| input).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|typed| *self = typed)
    }
}
