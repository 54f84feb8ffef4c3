//! Gives each method to its handler, in the way that its kind asks for.

use maia_api::{Changed, Error, Kind, Method, Operation, Request};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::change::{Change, Terms};
use crate::connection::{malformed, unknown_method};
use crate::service::Call;
use crate::{Result, events, governor, grants, holds, node, policies, projects, receipts, sessions};

pub(crate) enum Answer {
    Result(Box<RawValue>),
    /// The Node ends after it.
    Last(Box<RawValue>),
    /// A keeper has the connection now.
    HandedOver,
}

pub(crate) async fn dispatch(call: Call<'_>, method: Method, request: Request<&RawValue>) -> Result<Answer> {
    let Request { input, command_id, dry_run, confirmation, .. } = request;
    let name = method.name();
    if command_id.is_some() && !matches!(method.kind(), Kind::Change | Kind::Confirmed) {
        return Err(Error::invalid(format!("{name} takes no command ID"), "leave it out"));
    }
    if (dry_run || confirmation.is_some()) && method.kind() != Kind::Confirmed {
        return Err(Error::invalid(format!("{name} has no preview"), "leave out dryRun and confirmation"));
    }
    if method != Method::Exec {
        sessions::record_foreground(call.service);
    }
    let asked = Asked {
        call,
        method,
        input: input.map_or("{}", RawValue::get),
        terms: Terms { command_id, dry_run, confirmation },
    };
    match method {
        Method::Exec => asked.stream(sessions::exec).await,
        Method::SessionExec => asked.stream(sessions::enter).await,
        Method::SessionCreate => asked.change(sessions::create).await,
        Method::SessionStart => asked.change(sessions::start).await,
        Method::SessionResume => asked.change(sessions::resume).await,
        Method::SessionStop => asked.change(sessions::stop).await,
        Method::SessionPause => asked.change(sessions::pause).await,
        Method::SessionUnpause => asked.change(sessions::unpause).await,
        Method::SessionUpdate => asked.change(sessions::update).await,
        Method::SessionGrant => asked.change(sessions::grant).await,
        Method::SessionRevoke => asked.change(sessions::revoke).await,
        Method::SessionDenials => asked.read(sessions::denials).await,
        Method::SessionObserve => asked.read(governor::observe).await,
        Method::NodeResources => asked.read(governor::resources).await,
        Method::SessionRename => asked.change(sessions::rename).await,
        Method::SessionArchive => asked.change(sessions::archive).await,
        Method::SessionDiff => asked.read(sessions::diff).await,
        Method::SessionUndo => asked.change(sessions::undo).await,
        Method::SessionPush => asked.change(sessions::push).await,
        Method::SessionList => asked.read(sessions::list).await,
        Method::SessionShow => asked.read(sessions::show).await,
        Method::SessionWait => asked.read(sessions::wait).await,
        Method::SessionLogs => asked.read(sessions::logs).await,
        Method::PolicyList => asked.read(policies::list).await,
        Method::PolicyShow => asked.read(policies::show).await,
        Method::PolicyCheck => asked.read(policies::check).await,
        Method::PolicyExplain => asked.read(policies::explain).await,
        Method::PolicySuggest => asked.read(policies::suggest).await,
        Method::PolicyInit => asked.change(policies::init).await,
        Method::PolicyAdmit => asked.change(grants::admit).await,
        Method::GrantList => asked.read(grants::list).await,
        Method::GrantRevoke => asked.change(grants::revoke).await,
        Method::ProjectRegister => asked.change(projects::register).await,
        Method::ProjectList => asked.read(projects::list).await,
        Method::ProjectShow => asked.read(projects::show).await,
        Method::HoldPlace => asked.change(holds::place).await,
        Method::HoldRelease => asked.change(holds::release).await,
        Method::HoldList => asked.read(holds::list).await,
        Method::ReceiptList => asked.read(receipts::list).await,
        Method::ReceiptShow => asked.read(receipts::show).await,
        Method::ReceiptVerify => asked.read(receipts::verify).await,
        Method::EventsRead => asked.read(events::read).await,
        Method::NodeStatus => asked.read(node::status).await,
        Method::NodeCheck => asked.read(node::check).await,
        Method::NodeStop => {
            let service = asked.call.service;
            match asked.change(node::stop).await? {
                Answer::Result(result) if service.supervisor.has_finished() => Ok(Answer::Last(result)),
                replayed => Ok(replayed),
            }
        }
        Method::Doctor
        | Method::Version
        | Method::Help
        | Method::PolicySchema
        | Method::Top
        | Method::NodeMetrics
        | Method::NodeInstall
        | Method::NodeUninstall
        | Method::NodeStart
        | Method::NodeRestart => Err(unknown_method(name)),
    }
}

struct Asked<'a> {
    call: Call<'a>,
    method: Method,
    input: &'a str,
    terms: Terms,
}

impl Asked<'_> {
    fn input<O: Operation>(&self) -> Result<O> {
        assert_eq!(self.method, O::METHOD, "a method was given to another's handler");
        serde_json::from_str(self.input).map_err(malformed)
    }

    async fn read<O: Operation>(
        self,
        handler: impl AsyncFnOnce(&Call, O) -> Result<O::Output>,
    ) -> Result<Answer> {
        Ok(Answer::Result(raw(&handler(&self.call, self.input()?).await?)))
    }

    async fn change<O: Operation<Output = Changed<T>>, T: Serialize>(
        self,
        handler: impl AsyncFnOnce(&Change, O) -> Result<T>,
    ) -> Result<Answer> {
        let input: O = self.input()?;
        let change = Change::new(self.call, &input, self.terms);
        // Boxed, or every connection would hold room for the largest.
        let handled = async |change: &Change| Box::pin(handler(change, input.clone())).await;
        change.carry_out(&input, handled).await.map(Answer::Result)
    }

    async fn stream<O: Operation>(
        self,
        handler: impl AsyncFnOnce(&Change, O) -> Result<()>,
    ) -> Result<Answer> {
        let input: O = self.input()?;
        let change = Change::new(self.call, &input, self.terms);
        handler(&change, input)
            .await
            .inspect_err(|error| change.note_failure(error))
            .map(|()| Answer::HandedOver)
    }
}

pub(crate) fn raw(result: &impl Serialize) -> Box<RawValue> {
    serde_json::value::to_raw_value(result).expect("results are plain data")
}
