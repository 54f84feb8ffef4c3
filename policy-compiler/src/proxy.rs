//! The address of the Node's upstream proxy. It may hold a password, so no error repeats it.

use base64::Engine;
use maia_plan::network::{Host, Proxy, parse_destination};

use crate::diagnostic::Problem;

/// An empty text means none.
pub(crate) fn parse_proxy(text: &str) -> Result<Option<Proxy>, Problem> {
    let text = text.trim();
    if text.is_empty() {
        return Ok(None);
    }
    let wrong =
        || Problem::new("this is not an HTTP proxy's address", "write http://[USER:PASSWORD@]HOST:PORT");
    let (scheme, rest) = text.split_once("://").unwrap_or(("http", text));
    let (account, server) = rest.rsplit_once('@').map_or((None, rest), |(left, right)| (Some(left), right));
    let server = parse_destination(server.trim_end_matches('/')).ok();
    let (host, port) = server.filter(|_| scheme.eq_ignore_ascii_case("http")).ok_or_else(wrong)?;
    let host = match host {
        Host::Name(name) => name,
        Host::Address(address) => address.to_string(),
    };
    let authorization = account.map(|account| {
        let account = Vec::from_iter(percent_encoding::percent_decode_str(account));
        format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(account))
    });
    Ok(Some(Proxy { host, port: port.unwrap_or(80), authorization }))
}
