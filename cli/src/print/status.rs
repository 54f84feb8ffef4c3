//! The exit status for each error.

use maia_api::Code;

pub(crate) fn of(code: Code) -> u8 {
    match code {
        Code::InvalidInput | Code::PolicyInvalid | Code::ConfigurationInvalid => 64,
        Code::IncompatibleVersion => 65,
        Code::CommandNotFound => 66,
        Code::NodeUnavailable
        | Code::CgroupDelegationUnavailable
        | Code::HostUserNamespacesRestricted
        | Code::IdmapUnsupported
        | Code::LandlockUnavailable
        | Code::SeccompUnavailable => 69,
        Code::CommandNotExecutable | Code::SessionLost | Code::Failed => 70,
        Code::TimedOut => 74,
        Code::PolicyWidens | Code::CeilingExceeded | Code::WorkspaceRefused => 77,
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
