//! Makes a change happen once, with a receipt.
//!
//! A handler commits its change, its receipt and its command ID in one transaction, and may then wait for the
//! change to take effect. The reply is stored before it is sent. A retry gets that reply, or, if the Node died
//! before there was one, runs the handler again with [`Change::earlier`] set, to do only the waiting.

use std::cell::{OnceCell, RefCell};
use std::ops::Deref;

use maia_api::receipt::Receipt;
use maia_api::{Changed, Code, CommandId, Confirmation, Error, Kind, Operation, Preview, Reply, word};
use maia_policy_compiler::sha256;
use rusqlite::params;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::Result;
use crate::preview::{self, Effects};
use crate::receipts::Draft;
use crate::service::Call;
use crate::store::{Durability, Store, json};

pub(crate) struct Terms {
    pub(crate) command_id: Option<CommandId>,
    pub(crate) dry_run: bool,
    pub(crate) confirmation: Option<Confirmation>,
}

pub(crate) struct Change<'a> {
    call: Call<'a>,
    pub(crate) draft: Draft,
    dry_run: bool,
    confirmation: Option<Confirmation>,
    earlier: OnceCell<String>,
    target: RefCell<Option<String>>,
    receipt: OnceCell<Receipt>,
    previewed: RefCell<Option<Effects>>,
}

impl<'a> Deref for Change<'a> {
    type Target = Call<'a>;

    fn deref(&self) -> &Call<'a> {
        &self.call
    }
}

impl<'a> Change<'a> {
    pub(crate) fn new<O: Operation>(call: Call<'a>, input: &O, terms: Terms) -> Result<Self> {
        let Terms { command_id, dry_run, confirmation } = terms;
        let folder = call.caller.as_ref().filter(|_| O::METHOD.depends_on_folder()).map(|it| &it.folder);
        // So that no agent can be given the reply to another's command.
        let digest = sha256(
            json(&(O::METHOD.name(), input, folder)) + call.actor.agent.as_deref().unwrap_or_default(),
        );
        let digest =
            if O::METHOD.may_carry_secret() { preview::seal(&call.service.store, &digest)? } else { digest };
        let draft = Draft { actor: call.actor.clone(), method: O::METHOD.name().into(), command_id, digest };
        let (earlier, target, receipt, previewed) = Default::default();
        Ok(Self { call, draft, dry_run, confirmation, earlier, target, receipt, previewed })
    }

    /// For a request that is not even read. A change leaves a receipt all the same.
    pub(crate) fn refuse(call: Call, input: &str, error: Error) -> Error {
        let Call { service, method, actor, .. } = call;
        let issue = |store: &Store| {
            let (method, digest) = (method.name().into(), preview::seal(store, &sha256(input))?);
            Draft { actor: actor.clone(), method, command_id: None, digest }.issue(
                store,
                None,
                &word(error.code),
            )
        };
        drop(
            (method.kind() != Kind::Read && call.principal.count_refusal(service))
                .then(|| service.write(Durability::Written, issue)),
        );
        error
    }

    /// The target of this command's first attempt, if that was committed.
    pub(crate) fn earlier(&self) -> Option<&str> {
        self.earlier.get().map(String::as_str)
    }

    /// Once it has been committed, by this attempt or by the first.
    pub(crate) fn receipt(&self) -> Option<&Receipt> {
        self.receipt.get()
    }

    /// Once it has been named.
    pub(crate) fn target(&self) -> String {
        self.target.borrow().clone().expect("a change has a target")
    }

    /// Names the target, for the receipt of a refusal too.
    pub(crate) fn aim_at(&self, target: impl ToString) {
        self.target.replace(Some(target.to_string()));
    }

    /// Fails unless the caller has agreed to `effects`. A handler calls it before it commits.
    pub(crate) fn confirm(&self, effects: Effects) -> Result<()> {
        match self.confirmation.as_ref().filter(|_| !self.dry_run) {
            Some(Confirmation::Yes) => Ok(()),
            Some(Confirmation::Token(token)) => {
                preview::check(&self.service.store, &self.draft.digest, &effects, token)
            }
            None => {
                self.previewed.replace(Some(effects));
                Err(Error::unconfirmed(&self.draft.method))
            }
        }
    }

    /// The caller has asked to go ahead whatever the effects are.
    pub(crate) fn is_blind(&self) -> bool {
        self.confirmation == Some(Confirmation::Yes)
    }

    pub(crate) fn is_dry_run(&self) -> bool {
        self.dry_run
    }

    /// Once, with the target named by the time that `change` returns.
    pub(crate) fn commit<T>(&self, change: impl FnOnce(&Store) -> Result<T>) -> Result<T> {
        assert!(!self.dry_run && self.receipt.get().is_none(), "a change is committed once");
        let (result, receipt) = self.service.write(Durability::Synced, |store| {
            let (result, target) = (change(store)?, self.target());
            let receipt = self.draft.issue(store, Some(target.clone()), Draft::OK)?;
            if let Some(id) = &self.draft.command_id {
                let values = params![id.to_string(), self.draft.digest, target, receipt.body.id.to_string()];
                store
                    .run("INSERT INTO commands (id, digest, target, receipt) VALUES (?, ?, ?, ?)", values)?;
            }
            Ok((result, receipt))
        })?;
        self.receipt.get_or_init(|| receipt);
        Ok(result)
    }

    /// The caller is told of the error whether or not its receipt can be written.
    pub(crate) fn note_failure(&self, error: &Error) {
        if !self.dry_run
            && error.code != Code::ConfirmationRequired
            && self.principal.count_refusal(self.service)
        {
            let issue = |store: &Store| self.draft.issue(store, self.target.take(), &word(error.code));
            let _ = self.service.write(Durability::Written, issue);
        }
    }

    pub(crate) async fn carry_out<T: Serialize>(
        self,
        input: &impl Operation,
        handler: impl AsyncFnOnce(&Self) -> Result<T>,
    ) -> Result<Box<RawValue>> {
        let (service, id) = (self.service, self.draft.command_id.as_ref().filter(|_| !self.dry_run));
        let Some(id) = id else { return self.attempt(input, handler).await };
        service
            .wait_for(None, || Ok(service.live.commands.borrow_mut().insert(id.clone()).then_some(())))
            .await?;
        let reply = match self.recall(id) {
            Ok(None) => self.attempt(input, handler).await,
            Ok(Some(Reply(first))) => first,
            Err(error) => {
                self.note_failure(&error);
                Err(error)
            }
        };
        service.live.commands.borrow_mut().remove(id);
        service.live.changed.notify_waiters();
        reply
    }

    fn recall(&self, id: &CommandId) -> Result<Option<Reply<Box<RawValue>>>> {
        let (store, sql) =
            (&self.service.store, "SELECT digest, target, receipt, reply FROM commands WHERE id = ?");
        let row = store.row::<(String, String, String, Option<String>)>(sql, [id.to_string()])?;
        let Some((digest, target, receipt, reply)) = row else { return Ok(None) };
        if digest != self.draft.digest {
            let message = format!("the command ID {:?} was used with other input", id.to_string());
            let next_step = "use a new ID; `maia receipt show` with this one says what it did";
            return Err(Error::new(Code::CommandConflict, message, next_step).about(target));
        }
        if reply.is_none() {
            let receipt = store.get(receipt)?;
            self.receipt.get_or_init(|| receipt);
            self.aim_at(self.earlier.get_or_init(|| target));
        }
        reply.map(|reply| store.parse(&reply)).transpose()
    }

    async fn attempt<T: Serialize, O: Operation>(
        &self,
        input: &O,
        handler: impl AsyncFnOnce(&Self) -> Result<T>,
    ) -> Result<Box<RawValue>> {
        let handled = handler(self).await;
        if let Some(effects) = self.previewed.take().filter(|_| self.dry_run) {
            let (confirmation, expires_at) =
                preview::sign(&self.service.store, &self.draft.digest, &effects)?;
            let Effects { lines: effects, sessions, next_fires } = effects;
            let mut input = serde_json::json!(input);
            O::METHOD.secret_field().zip(input.as_object_mut()).map(|(name, fields)| fields.remove(name));
            return Ok(raw(&Preview { input, effects, sessions, next_fires, confirmation, expires_at }));
        }
        let reply =
            Reply(handled.map(|result| raw(&Changed { result, receipt: self.receipt.get().cloned() })));
        reply.0.as_ref().err().inspect(|error| self.note_failure(error));
        let is_final = self.receipt.get().is_some() && !reply.0.as_ref().is_err_and(|error| error.retryable);
        if let Some(id) = self.draft.command_id.as_ref().filter(|_| is_final) {
            // Without it a retry is still safe: it is answered from the target as that stands.
            let keep = |store: &Store| {
                store.run("UPDATE commands SET reply = ? WHERE id = ?", [json(&reply), id.to_string()])
            };
            let _ = self.service.store.write(Durability::Written, keep);
        }
        reply.0
    }
}

pub(crate) fn check_revision(actual: u64, expected: Option<u64>) -> Result<()> {
    match expected {
        Some(expected) if expected != actual => Err(Error::new(
            Code::StaleRevision,
            format!("it is at revision {actual}, not {expected}"),
            "look at it again, and repeat the command with its present revision",
        )),
        _ => Ok(()),
    }
}

pub(crate) fn raw(result: &impl Serialize) -> Box<RawValue> {
    serde_json::value::to_raw_value(result).expect("results are plain data")
}
