//! Receipts. Each holds the hash of the one before, and the store keeps the last hash apart from them.

use maia_api::approval::Approval;
use maia_api::connection::Connection;
use maia_api::hold::Hold;
use maia_api::project::{Grant, Project};
use maia_api::receipt::{Body, List, One, Receipt, Show, Verified, Verify};
use maia_api::turn::Turn;
use maia_api::{Actor, Code, CommandId, Error, ReceiptId, Time};
use maia_policy_compiler::sha256;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use crate::service::Call;
use crate::store::{Filter, Page, Record, Store, json};
use crate::{Result, routines, sessions};

impl Record for Receipt {
    const TABLE: &str = "receipts";
    const KIND: &str = ReceiptId::KIND;
    const LIST: &str = "receipt list";

    fn describe(&self) -> (String, String) {
        (self.body.id.to_string(), self.body.method.clone())
    }
}

/// What is known of a receipt before its change is made.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Draft {
    pub(crate) actor: Actor,
    pub(crate) method: String,
    pub(crate) command_id: Option<CommandId>,
    pub(crate) digest: String,
}

impl Draft {
    pub(crate) const OK: &str = "ok";

    /// Within a transaction.
    pub(crate) fn issue(&self, store: &Store, target: Option<String>, outcome: &str) -> Result<Receipt> {
        let (Self { actor, method, command_id, digest: input_digest }, (count, previous)) =
            (self.clone(), head(store)?);
        let (id, sequence, time, outcome) = (ReceiptId::random(), count + 1, Time::now(), outcome.into());
        let body =
            Body { id, sequence, time, actor, method, target, command_id, input_digest, outcome, previous };
        let receipt = Receipt { hash: sha256(json(&body)), body };
        store.put(&receipt)?;
        store.run("UPDATE node SET receipt_count = ?, receipt_head = ?", params![sequence, receipt.hash])?;
        Ok(receipt)
    }
}

fn head(store: &Store) -> Result<(u64, String)> {
    store.one("SELECT receipt_count, receipt_head FROM node", [])
}

pub(crate) async fn list(call: &Call<'_>, input: List) -> Result<maia_api::List<Receipt>> {
    let target = input.target.map(|target| find_target(call, &target)).transpose()?;
    let page = Page::new(input.limit, input.after.as_deref())?;
    call.service.store.page(Filter::default().and_some("target = ?", target), page)
}

fn find_target(call: &Call, reference: &str) -> Result<String> {
    fn id_of<R: Record>(store: &Store, reference: &str) -> Result<String> {
        Ok(store.find::<R>(reference, || Ok(Filter::default()))?.describe().0)
    }
    let store = &call.service.store;
    match sessions::find(call, reference) {
        Err(error) if error.code == Code::NotFound => [
            id_of::<Project>,
            id_of::<Grant>,
            id_of::<Hold>,
            id_of::<Connection>,
            id_of::<Turn>,
            id_of::<Approval>,
            id_of::<routines::Stored>,
        ]
        .into_iter()
        .map(|id_of| id_of(store, reference))
        .find(|found| !found.as_ref().is_err_and(|error| error.code == Code::NotFound))
        .unwrap_or(Err(error)),
        found => Ok(found?.session.id.to_string()),
    }
}

pub(crate) async fn show(call: &Call<'_>, Show { receipt: reference }: Show) -> Result<One> {
    let store = &call.service.store;
    let by_number = Filter::default().and("seq = CAST(? AS INTEGER)", [&reference]);
    let by_number = reference.parse::<u64>().is_ok().then_some(by_number);
    // Beside the receipt of its change, a command may have those of refusals.
    let of_change =
        Filter::default().and("id = (SELECT receipt FROM commands WHERE commands.id = ?)", [&reference]);
    for filter in [of_change, Filter::default().and("name = ?", [&reference])].into_iter().chain(by_number) {
        if let Some(receipt) = store.newest(filter)?.filter(|_| reference != "last") {
            return Ok(One { receipt });
        }
    }
    Ok(One { receipt: store.find(&reference, || Ok(Filter::default()))? })
}

pub(crate) async fn verify(call: &Call<'_>, input: Verify) -> Result<Verified> {
    let kept = input.head.map(|head| head.trim().to_lowercase());
    if kept.as_ref().is_some_and(|head| head.len() != 64 || hex::decode(head).is_err()) {
        return Err(Error::invalid("a head is 64 hex digits", "pass one that `maia receipt verify` printed"));
    }
    call.service.store.flush()?;
    let snapshot = call.service.store.snapshot()?;
    let walked = tokio::task::spawn_blocking(move || walk(&snapshot, kept)).await;
    walked.map_err(Error::during("verify the receipts"))?
}

/// `kept` is a head from elsewhere.
fn walk(store: &Store, mut kept: Option<String>) -> Result<Verified> {
    #[derive(Deserialize)]
    struct Link<'a> {
        sequence: u64,
        previous: &'a str,
        hash: &'a str,
    }
    let broken = |what: String| {
        let next_step =
            "the store was changed from outside Maia; compare it with a copy, or with a head that you kept";
        Error::new(Code::ReceiptsBroken, what, next_step)
    };
    let (mut count, mut last) = (0, "0".repeat(64));
    kept.take_if(|kept| *kept == last);
    store.each("SELECT CAST(record AS BLOB) FROM receipts ORDER BY seq", [], |(record,): (Vec<u8>,)| {
        count += 1;
        // The stored text is hashed, so that not even a space can change unseen.
        let is_sealed = |link: &Link| {
            let body = record.strip_suffix(format!(",\"hash\":\"{}\"}}", link.hash).as_bytes());
            body.is_some_and(|body| sha256([body, b"}"].concat()) == link.hash)
        };
        match serde_json::from_slice(&record).ok().filter(is_sealed) {
            None => return Err(broken(format!("receipt {count} was edited"))),
            Some(Link { sequence, .. }) if sequence != count => {
                return Err(broken(format!(
                    "receipt {count} was removed or moved: receipt {sequence} is in its place"
                )));
            }
            Some(link) if link.previous != last => {
                return Err(broken(format!(
                    "receipt {count} does not follow the one before it: one of them was replaced"
                )));
            }
            Some(link) => last = link.hash.into(),
        }
        kept.take_if(|kept| *kept == last);
        Ok(())
    })?;
    match head(store)? {
        (issued, _) if issued != count => {
            Err(broken(format!("{issued} receipts were issued, and {count} are there")))
        }
        (_, head) if head != last => Err(broken(format!("receipt {count}, the last, was replaced"))),
        _ if kept.is_some() => {
            Err(broken("that head is not in the chain: it was cut short or rewritten".into()))
        }
        _ => Ok(Verified { valid: true, count, head: last }),
    }
}
