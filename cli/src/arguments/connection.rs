//! `maia login` and `maia connection`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use maia_api::Method;
use maia_plan::agent::Vendor;

use super::{Confirming, Paging, Revision, one_of};

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum LoginCommand {
    #[command(about = Method::LoginGateway.summary())]
    Gateway {
        /// A name to refer to it by. If there is a gateway of that name, it gets this address and key
        #[arg(long)]
        name: String,
        /// https://, or http:// to a loopback host. The API's paths, from /v1 on, go after it
        #[arg(long, value_name = "URL")]
        base_url: String,
        /// Read the key from standard input. At a terminal it is asked for
        #[arg(long, conflicts_with = "confirm_stdin")]
        api_key_stdin: bool,
        /// Trust these authorities for it, in place of the system's
        #[arg(long, value_name = "PEM_FILE")]
        ca_file: Option<PathBuf>,
        /// Pick it for this program only
        #[arg(long = "for", value_name = "PROGRAM", value_parser = one_of::<Vendor, _>(["claude", "codex"]))]
        vendor: Option<Vendor>,
        #[command(flatten)]
        terms: Terms,
    },
    #[command(about = Method::LoginClaude.summary())]
    Claude(SignIn),
    #[command(about = Method::LoginCodex.summary())]
    Codex(SignIn),
}

#[derive(Args)]
pub(crate) struct SignIn {
    /// A name to refer to it by [default: the program's]
    #[arg(long)]
    pub(crate) name: Option<String>,
    #[command(flatten)]
    pub(crate) terms: Terms,
}

#[derive(Args)]
pub(crate) struct Terms {
    /// How many Sessions may use it at once [default: 8]
    #[arg(long, value_name = "COUNT")]
    pub(crate) max_sessions: Option<u32>,
    /// Grant it to this Project too
    #[arg(long, value_name = "REF|PATH")]
    pub(crate) project: Option<String>,
    #[command(flatten)]
    pub(crate) confirming: Confirming,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum ConnectionCommand {
    #[command(about = Method::ConnectionList.summary())]
    List(Paging),
    #[command(about = Method::ConnectionShow.summary())]
    Show {
        #[arg(value_name = "NAME")]
        connection: String,
    },
    #[command(about = Method::ConnectionEnable.summary())]
    Enable(Target),
    #[command(about = Method::ConnectionDisable.summary())]
    Disable(Target),
    #[command(about = Method::ConnectionRemove.summary())]
    Remove(Target),
    /// Its cap on Sessions
    #[command(subcommand)]
    Capacity(CapacityCommand),
    /// The Projects that may use it
    #[command(subcommand)]
    Grant(GrantCommand),
}

#[derive(Subcommand)]
pub(crate) enum CapacityCommand {
    #[command(about = Method::ConnectionCapacitySet.summary())]
    Set {
        #[command(flatten)]
        target: Target,
        /// 1 to 1024
        #[arg(long, value_name = "COUNT", required_unless_present = "confirm_stdin")]
        max_sessions: Option<u32>,
    },
}

#[derive(Subcommand)]
pub(crate) enum GrantCommand {
    #[command(about = Method::ConnectionGrantSet.summary())]
    Set {
        #[command(flatten)]
        target: Target,
        /// Default: the current folder's
        #[arg(long, value_name = "REF|PATH")]
        project: Option<String>,
        /// Take it back
        #[arg(long)]
        revoke: bool,
    },
    #[command(about = Method::ConnectionGrantList.summary())]
    List {
        /// Only this Connection's
        #[arg(long, value_name = "NAME")]
        connection: Option<String>,
        /// Only this Project's
        #[arg(long, value_name = "REF|PATH")]
        project: Option<String>,
    },
}

#[derive(Args)]
pub(crate) struct Target {
    #[arg(value_name = "NAME", required_unless_present = "confirm_stdin")]
    pub(crate) connection: Option<String>,
    #[command(flatten)]
    pub(crate) revision: Revision,
    #[command(flatten)]
    pub(crate) confirming: Confirming,
}
