//! What a sandbox is given for an agent: a model account, and a way to the Node.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// In the sandbox: where requests for a gateway go, to have its key added.
pub const GATEWAY: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 6242);
/// In the sandbox: where the Node serves a Session that has a role.
pub const NODE: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 6243);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Vendor {
    Claude,
    Codex,
}

impl Vendor {
    pub const ALL: [Self; 2] = [Self::Claude, Self::Codex];

    pub fn program(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
        }
    }

    /// For its models and its sign-in.
    pub fn hosts(self) -> &'static [&'static str] {
        match self {
            Self::Claude => &["api.anthropic.com:443", "platform.claude.com:443", "claude.ai:443"],
            Self::Codex => &["api.openai.com:443", "auth.openai.com:443", "chatgpt.com:443"],
        }
    }

    /// With one of these its program needs no Connection.
    pub fn key_variables(self) -> &'static [&'static str] {
        match self {
            Self::Claude => &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"],
            Self::Codex => &["OPENAI_API_KEY", "CODEX_API_KEY"],
        }
    }
}

/// Whether an executor's tool calls wait for a person. From strict to loose.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Permission {
    Ask,
    Allow,
}

/// What a Session may ask of the Node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Only about itself.
    Worker,
    /// It can also start and steer children.
    Orchestrator,
}

/// A Connection, less any secret.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Account {
    pub id: String,
    pub name: String,
    pub access: Access,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Access {
    Gateway(BaseUrl),
    /// The vendor's program keeps its token in the account's folder.
    SignIn(Vendor),
}

impl Account {
    /// In the Node's state, with a folder for each sign-in.
    pub const FOLDER: &str = "accounts";
    /// In the Node's state, with an empty workspace for each, to sign in from.
    pub const LOBBY: &str = "sign-in";
}

/// Where a gateway is. The paths of its API, which begin with `/v1`, go after it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String")]
pub struct BaseUrl {
    pub is_secure: bool,
    /// As it was written, in lower case.
    pub authority: String,
    /// An address has no brackets.
    pub host: String,
    pub port: u16,
    /// Empty, or with a slash at its start and none at its end.
    pub path: String,
}

impl BaseUrl {
    pub fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.host.parse::<IpAddr>().is_ok_and(|it| it.is_loopback())
    }
}

impl FromStr for BaseUrl {
    /// It never repeats the text, which may hold a password.
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "write a base URL as https://HOST[:PORT][/PATH]";
        if text.contains(['@', '?', '#']) {
            return Err("a base URL holds no credentials, query or fragment");
        }
        let uri: http::Uri = text.trim().parse().or(Err(FORM))?;
        let authority = uri.authority().ok_or(FORM)?;
        let (is_secure, usual_port) = match uri.scheme_str() {
            Some("https") => (true, 443),
            Some("http") => (false, 80),
            _ => return Err(FORM),
        };
        let has_port = authority.as_str() != authority.host();
        let port = if has_port { authority.port_u16().filter(|it| *it > 0).ok_or(FORM)? } else { usual_port };
        let mut path = uri.path();
        while let Some(shorter) = path.strip_suffix('/').or(path.strip_suffix("/v1")) {
            path = shorter;
        }
        let url = Self {
            is_secure,
            authority: authority.as_str().to_lowercase(),
            host: authority.host().trim_matches(['[', ']']).to_lowercase(),
            port,
            path: path.into(),
        };
        match url {
            _ if url.host.is_empty() => Err(FORM),
            _ if is_secure || url.is_loopback() => Ok(url),
            _ => Err("over http:// the key could be read on its way, so that is for a loopback host only"),
        }
    }
}

impl fmt::Display for BaseUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "http{}://{}{}", if self.is_secure { "s" } else { "" }, self.authority, self.path)
    }
}

impl TryFrom<String> for BaseUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<BaseUrl> for String {
    fn from(url: BaseUrl) -> Self {
        url.to_string()
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Provisions {
    pub account: Option<Account>,
    /// Each is to be set to the stand-in for a gateway's key.
    pub token_variables: Vec<&'static str>,
    pub permission: Option<Permission>,
    /// Its private home is kept apart from that of Sessions which can write the workspace.
    pub has_home_apart: bool,
}
