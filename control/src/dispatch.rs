//! Gives each method to its handler, in the way that its kind asks for.

use std::pin::Pin;

use maia_api::{Changed, Error, Kind, Method, Operation, Request};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::change::raw;
use crate::change::{Change, Terms};
use crate::connection::{malformed, unknown_method};
use crate::service::Call;
use crate::{
    Result, accounts, agents, delegation, events, governor, grants, holds, node, policies, projects,
    receipts, routines, sessions, terminals,
};

pub(crate) enum Answer {
    Result(Box<RawValue>),
    /// The Node ends after it.
    Last(Box<RawValue>),
    /// A keeper has the connection now.
    HandedOver,
}

pub(crate) async fn dispatch(call: Call<'_>, request: Request<&RawValue>) -> Result<Answer> {
    let Request { input, command_id, dry_run, confirmation, .. } = request;
    let (method, name, service) = (call.method, call.method.name(), call.service);
    if !method.is_open_to(call.principal.audience()) {
        let error = delegation::denied(format!("{name} is not open to this agent"));
        return Err(Change::refuse(call, input.map_or("", RawValue::get), error));
    }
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
        input: input.map_or("{}", RawValue::get),
        terms: Terms { command_id, dry_run, confirmation },
    };
    let answering = match method {
        Method::Exec => asked.stream(sessions::exec),
        Method::SessionExec => asked.stream(sessions::enter),
        Method::SessionCreate => asked.change(sessions::create),
        Method::SessionStart => asked.change(sessions::start),
        Method::SessionResume => asked.change(sessions::resume),
        Method::SessionStop => asked.change(sessions::stop),
        Method::SessionPause => asked.change(sessions::pause),
        Method::SessionUnpause => asked.change(sessions::unpause),
        Method::SessionUpdate => asked.change(sessions::update),
        Method::SessionGrant => asked.change(sessions::grant),
        Method::SessionRevoke => asked.change(sessions::revoke),
        Method::SessionDenials => asked.read(sessions::denials),
        Method::SessionAudit => asked.read(sessions::audit),
        Method::SessionObserve => asked.read(governor::observe),
        Method::NodeResources => asked.read(governor::resources),
        Method::SessionRename => asked.change(sessions::rename),
        Method::SessionArchive => asked.change(sessions::archive),
        Method::SessionDiff => asked.read(sessions::diff),
        Method::SessionUndo => asked.change(sessions::undo),
        Method::SessionPush => asked.change(sessions::push),
        Method::SessionList => asked.read(sessions::list),
        Method::SessionShow => asked.read(sessions::show),
        Method::SessionWait => asked.read(sessions::wait),
        Method::SessionLogs => asked.read(sessions::logs),
        Method::SessionTranscript => asked.read(agents::transcript),
        Method::TurnSend => asked.change(agents::send),
        Method::TurnShow => asked.read(agents::show_turn),
        Method::TurnWait => asked.read(agents::wait),
        Method::TurnQueue => asked.read(agents::queue),
        Method::TurnCancel => asked.change(agents::cancel),
        Method::TurnInterrupt => asked.change(agents::interrupt),
        Method::ApprovalList => asked.read(agents::list_approvals),
        Method::ApprovalShow => asked.read(agents::show_approval),
        Method::ApprovalApprove => asked.change(agents::approve),
        Method::ApprovalDeny => asked.change(agents::deny),
        Method::ApprovalAnswer => asked.change(agents::answer),
        Method::LoginGateway => asked.change(accounts::login_gateway),
        Method::LoginClaude => asked.change(accounts::login_claude),
        Method::LoginCodex => asked.change(accounts::login_codex),
        Method::ConnectionList => asked.read(accounts::list),
        Method::ConnectionShow => asked.read(accounts::show),
        Method::ConnectionEnable => asked.change(accounts::enable),
        Method::ConnectionDisable => asked.change(accounts::disable),
        Method::ConnectionRemove => asked.change(accounts::remove),
        Method::ConnectionCapacitySet => asked.change(accounts::set_capacity),
        Method::ConnectionGrantSet => asked.change(accounts::set_grant),
        Method::ConnectionGrantList => asked.read(accounts::list_grants),
        Method::GuardShow => asked.read(delegation::show_guard),
        Method::GuardSet => asked.change(delegation::set_guard),
        Method::TerminalCreate => asked.change(terminals::create),
        Method::TerminalList => asked.read(terminals::list),
        Method::TerminalAttach => asked.stream(terminals::attach),
        Method::TerminalRead => asked.read(terminals::read),
        Method::TerminalWait => asked.read(terminals::wait),
        Method::TerminalInputWrite => asked.change(terminals::write),
        Method::TerminalResize => asked.change(terminals::resize),
        Method::TerminalSignal => asked.change(terminals::signal),
        Method::TerminalClose => asked.change(terminals::close),
        Method::RoutineCreate => asked.change(routines::create),
        Method::RoutineList => asked.read(routines::list),
        Method::RoutineShow => asked.read(routines::show),
        Method::RoutineWait => asked.read(routines::wait),
        Method::RoutinePause => asked.change(routines::pause),
        Method::RoutineResume => asked.change(routines::resume),
        Method::RoutineDisable => asked.change(routines::disable),
        Method::RoutineRun => asked.change(routines::run),
        Method::PolicyList => asked.read(policies::list),
        Method::PolicyShow => asked.read(policies::show),
        Method::PolicyCheck => asked.read(policies::check),
        Method::PolicyExplain => asked.read(policies::explain),
        Method::PolicySuggest => asked.read(policies::suggest),
        Method::PolicyInit => asked.change(policies::init),
        Method::PolicyAdmit => asked.change(grants::admit),
        Method::GrantList => asked.read(grants::list),
        Method::GrantRevoke => asked.change(grants::revoke),
        Method::ProjectRegister => asked.change(projects::register),
        Method::ProjectList => asked.read(projects::list),
        Method::ProjectShow => asked.read(projects::show),
        Method::HoldPlace => asked.change(holds::place),
        Method::HoldRelease => asked.change(holds::release),
        Method::HoldList => asked.read(holds::list),
        Method::ReceiptList => asked.read(receipts::list),
        Method::ReceiptShow => asked.read(receipts::show),
        Method::ReceiptVerify => asked.read(receipts::verify),
        Method::EventsRead => asked.read(events::read),
        Method::NodeStatus => asked.read(node::status),
        Method::NodeCheck => asked.read(node::check),
        Method::NodeStop => asked.change(node::stop),
        Method::Doctor
        | Method::Verify
        | Method::Completion
        | Method::Package
        | Method::Version
        | Method::Help
        | Method::Mcp
        | Method::Skill
        | Method::PolicySchema
        | Method::Top
        | Method::NodeMetrics
        | Method::NodeInstall
        | Method::NodeUninstall
        | Method::NodeStart
        | Method::NodeRestart => return Err(unknown_method(name)),
    };
    match answering.await? {
        Answer::Result(result) if method == Method::NodeStop && service.supervisor.has_finished() => {
            Ok(Answer::Last(result))
        }
        answer => Ok(answer),
    }
}

/// Boxed, or every connection would hold room for the largest, and the optimiser would take many minutes over them all.
type Answering<'a> = Pin<Box<dyn Future<Output = Result<Answer>> + 'a>>;

struct Asked<'a> {
    call: Call<'a>,
    input: &'a str,
    terms: Terms,
}

impl<'a> Asked<'a> {
    fn input<O: Operation>(&self) -> Result<O> {
        assert_eq!(self.call.method, O::METHOD, "a method was given to another's handler");
        serde_json::from_str(self.input).map_err(malformed)
    }

    fn read<O: Operation>(
        self,
        handler: impl AsyncFnOnce(&Call, O) -> Result<O::Output> + 'a,
    ) -> Answering<'a> {
        Box::pin(async move { Ok(Answer::Result(raw(&handler(&self.call, self.input()?).await?))) })
    }

    fn change<O: Operation<Output = Changed<T>>, T: Serialize>(
        self,
        handler: impl AsyncFnOnce(&Change, O) -> Result<T> + 'a,
    ) -> Answering<'a> {
        Box::pin(async move {
            let input: O = self.input()?;
            let change = Change::new(self.call, &input, self.terms)?;
            let handled = async |change: &Change| handler(change, input.clone()).await;
            change.carry_out(&input, handled).await.map(Answer::Result)
        })
    }

    fn stream<O: Operation>(self, handler: impl AsyncFnOnce(&Change, O) -> Result<()> + 'a) -> Answering<'a> {
        Box::pin(async move {
            let input: O = self.input()?;
            let change = Change::new(self.call, &input, self.terms)?;
            handler(&change, input)
                .await
                .inspect_err(|error| change.note_failure(error))
                .map(|()| Answer::HandedOver)
        })
    }
}
