//! Makes Connections: a gateway with its key, or a folder for a vendor's sign-in.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use maia_api::connection::{
    Connection, LoginClaude, LoginCodex, LoginGateway, One, Prepared, Secret, SignIn,
};
use maia_api::{Code, ConnectionId, Error, Time};
use maia_plan::agent::{Account, BaseUrl, Vendor};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::edit::{Proposal, carry_out, check_capacity};
use crate::Result;
use crate::change::Change;
use crate::projects::Meant;
use crate::store::{Filter, json};

const USUAL_CAP: u32 = 8;
const LONGEST_NAME: usize = 64;
const LONGEST_KEY: usize = 8 << 10;
const LONGEST_AUTHORITIES: usize = 1 << 20;

/// The one of that name, or a new one. One of another kind is refused.
fn named(change: &Change, name: &str, signs_in_to: Option<Vendor>, cap: Option<u32>) -> Result<Connection> {
    let is_plain = name.bytes().all(|it| it.is_ascii_alphanumeric() || b"._-".contains(&it));
    if !is_plain || !name.starts_with(char::is_alphanumeric) || name.len() > LONGEST_NAME || name == "last" {
        let next_step = format!(
            "use up to {LONGEST_NAME} letters, digits, dots, hyphens and underscores, and not \"last\""
        );
        return Err(Error::invalid("a Connection cannot have that name", next_step));
    }
    let known = change.service.store.newest::<Connection>(Filter::default().and("name = ?", [&name]))?;
    if known.as_ref().is_some_and(|it| it.vendor.filter(|_| it.base_url.is_none()) != signs_in_to) {
        return Err(Error::new(
            Code::WrongState,
            format!("{name} is a Connection of another kind"),
            "choose another name",
        ));
    }
    let connection = known.unwrap_or(Connection {
        id: ConnectionId::random(),
        name: name.into(),
        base_url: None,
        vendor: signs_in_to,
        enabled: true,
        max_sessions: USUAL_CAP,
        grants: Vec::new(),
        revision: 0,
        created_at: Time::now(),
    });
    Ok(Connection { max_sessions: check_capacity(cap.unwrap_or(connection.max_sessions))?, ..connection })
}

async fn project(change: &Change<'_>, reference: Option<String>) -> Result<Option<Meant>> {
    match reference {
        Some(reference) => Meant::find(change, Some(&reference)).await.map(Some),
        None => Ok(None),
    }
}

pub(crate) async fn login_gateway(change: &Change<'_>, input: LoginGateway) -> Result<One> {
    let LoginGateway { name, base_url, api_key, authorities, vendor, max_sessions, project: reference } =
        input;
    let url: BaseUrl = base_url.parse().map_err(|why| Error::invalid("that base URL cannot be used", why))?;
    let key = api_key.trim_start_matches('\u{feff}').trim();
    if !(1..=LONGEST_KEY).contains(&key.len()) || !key.bytes().all(|it| it.is_ascii_graphic()) {
        return Err(Error::invalid(
            "that is not an API key",
            "give the key alone: one word of up to 8 KiB, in ASCII",
        ));
    }
    let authorities = authorities.map(|pem| pem.trim_start_matches('\u{feff}').to_owned());
    let is_usable = |pem: &String| {
        let (usable, _) = RootCertStore::empty()
            .add_parsable_certificates(CertificateDer::pem_slice_iter(pem.as_bytes()).flatten());
        usable > 0 && pem.len() <= LONGEST_AUTHORITIES
    };
    if !authorities.iter().all(is_usable) {
        return Err(Error::invalid(
            "no certificate was found among the authorities",
            "give up to 1 MiB of them, in PEM",
        ));
    }
    let grant = project(change, reference).await?;
    let secret = Secret { base_url: url.clone(), key: key.into(), authorities };
    let propose = || {
        let known = named(change, &name, None, max_sessions)?;
        let lines = [
            match &known.base_url {
                Some(old) => format!("Replace the key of {name}, which was for {old}, with one for {url}"),
                None => format!("Store a key for {url}, as the Connection {name}"),
            },
            "The key stays outside every sandbox. A Session that has the Connection can ask anything beneath that URL".into(),
        ];
        let own = Vendor::ALL.into_iter().find(|it| it.hosts()[0] == format!("{}:{}", url.host, url.port));
        let connection = Connection { base_url: Some(url), vendor: vendor.or(own).or(known.vendor), ..known };
        Ok(Proposal { grant, ..Proposal::new(connection, lines) })
    };
    let keys = change.service.node.home.keys();
    let store = |it: &Connection| {
        write_whole(&keys, &it.id.to_string(), &json(&secret)).map_err(Error::during("store the key"))
    };
    carry_out(change, propose, store).await
}

/// Owner-only, and on disk when it returns.
fn write_whole(folder: &Path, name: &str, text: &str) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(folder.join(name))?;
    folder.ancestors().take(2).try_for_each(|it| File::open(it)?.sync_all())
}

pub(crate) async fn login_claude(change: &Change<'_>, LoginClaude(input): LoginClaude) -> Result<Prepared> {
    sign_in(change, input, Vendor::Claude).await
}

pub(crate) async fn login_codex(change: &Change<'_>, LoginCodex(input): LoginCodex) -> Result<Prepared> {
    sign_in(change, input, Vendor::Codex).await
}

async fn sign_in(change: &Change<'_>, input: SignIn, vendor: Vendor) -> Result<Prepared> {
    let (name, grant) =
        (input.name.unwrap_or(vendor.program().into()), project(change, input.project).await?);
    let arguments = maia_agents::sign_in_arguments(vendor);
    let folders =
        [Account::FOLDER, Account::LOBBY].map(|it| change.service.node.home.path().join(it).join(&name));
    let propose = || {
        let lines = [
            format!("Run `{}` in a sandbox, and keep the account in {}", arguments.join(" "), folders[0].display()),
            "The vendor's token will be inside the sandbox: all that runs in a Session with this Connection can read it".into(),
            format!("Those Sessions can reach {}", vendor.hosts().join(", ")),
        ];
        Ok(Proposal {
            grant,
            ..Proposal::new(named(change, &name, Some(vendor), input.max_sessions)?, lines)
        })
    };
    let make = |_: &Connection| {
        folders.iter().try_for_each(fs::create_dir_all).map_err(Error::during("make the account's folder"))
    };
    let One { connection, .. } = carry_out(change, propose, make).await?;
    Ok(Prepared { connection, folder: (&folders[1]).into(), arguments: arguments.map(Into::into).into() })
}
