//! The exit status for each error.

use maia_api::exec::End;
use maia_api::{Code, Error};

pub(crate) fn of(code: Code) -> u8 {
    match code {
        Code::InvalidInput
        | Code::RequestTooLarge
        | Code::AmbiguousReference
        | Code::CommandConflict
        | Code::ConfirmationRequired
        | Code::WrongState
        | Code::NotATerminal
        | Code::NotAnExecutor
        | Code::TurnNotQueued
        | Code::ApprovalClosed
        | Code::ApprovalRequestChanged
        | Code::RoutineScheduleInvalid
        | Code::RoutineIntervalTooShort
        | Code::PolicyInvalid
        | Code::ConfigurationInvalid => 64,
        Code::IncompatibleVersion | Code::IncompatibleStore | Code::UnknownMethod => 65,
        Code::NotFound | Code::CommandNotFound | Code::ConnectionRequired => 66,
        Code::PortTaken
        | Code::NodeUnavailable
        | Code::NodeAlreadyRunning
        | Code::CgroupDelegationUnavailable
        | Code::HostUserNamespacesRestricted
        | Code::IdmapUnsupported
        | Code::LandlockUnavailable
        | Code::SeccompUnavailable => 69,
        Code::CommandNotExecutable
        | Code::SessionLost
        | Code::ReceiptsBroken
        | Code::StoreFailed
        | Code::GitFailed
        | Code::UndoConflict
        | Code::TurnQueueFull
        | Code::TurnFailed
        | Code::RoutineNotActive
        | Code::FireFailed
        | Code::ExecutorFailed
        | Code::GuardDepthExceeded
        | Code::Failed => 70,
        Code::TimedOut => 74,
        Code::Saturated
        | Code::Held
        | Code::RoutineBusy
        | Code::StaleRevision
        | Code::StalePreview
        | Code::GuardLiveChildrenExceeded => 75,
        Code::OutcomeUnknown => 76,
        Code::Declined
        | Code::PolicyWidens
        | Code::CeilingExceeded
        | Code::WorkspaceRefused
        | Code::ConnectionDenied
        | Code::RoleDenied => 77,
    }
}

/// `maia exec` exits as its command did, so its own statuses are the few that `timeout` and `env` use.
pub(crate) fn of_launch(code: Code) -> u8 {
    match code {
        Code::TimedOut => 124,
        Code::CommandNotExecutable => 126,
        Code::CommandNotFound => 127,
        _ => 125,
    }
}

pub(crate) fn of_end(end: End) -> Result<u8, Error> {
    match end {
        End::Exited(status) => Ok(status),
        End::Signalled(signal) => Ok(of_signal(signal)),
        End::TimedOut => Err(Error::new(
            Code::TimedOut,
            "the command reached its time limit",
            "allow longer with --timeout",
        )),
    }
}

/// As a shell has it.
pub(crate) fn of_signal(signal: i32) -> u8 {
    128 + signal as u8
}
