use std::fmt::{Debug, Display};
use std::str::FromStr;

use maia_api::{Operation, Reply, Request, exec, routine, session, terminal};
use maia_channel::{Format, JsonLines, Postcard};
use maia_plan::network::{Host, Publication, Rule};
use maia_supervisor_protocol::visit;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Whatever is read can be written, and then reads the same.
fn frame<F: Format, T: Serialize + DeserializeOwned>(bytes: &[u8]) -> bool {
    let Some(Ok(message)) = F::first_length(bytes, 0).map(|length| F::decode::<T>(&bytes[..length])) else {
        return false;
    };
    let again = F::encode(&message).unwrap();
    assert_eq!(F::first_length(&again, 0), Some(again.len()));
    assert_eq!(F::encode(&F::decode::<T>(&again).unwrap()).unwrap(), again);
    true
}

fn operation<T: Operation>(bytes: &[u8]) -> bool {
    frame::<JsonLines, Request<T>>(bytes) | frame::<JsonLines, Reply<T::Output>>(bytes)
}

/// The operations are those whose inputs hold every type that is parsed by hand.
pub(crate) fn frames(bytes: &[u8]) -> bool {
    operation::<exec::Exec>(bytes)
        | operation::<session::Create>(bytes)
        | operation::<session::Logs>(bytes)
        | operation::<routine::Create>(bytes)
        | operation::<terminal::Read>(bytes)
        | frame::<JsonLines, visit::Request>(bytes)
        | frame::<JsonLines, visit::News>(bytes)
        | frame::<Postcard, maia_plan::Command>(bytes)
        | frame::<Postcard, maia_git::Told>(bytes)
}

fn value<T: FromStr<Err: Debug> + Display>(text: &str) -> bool {
    let Ok(spelled) = text.parse::<T>().map(|it| it.to_string()) else { return false };
    assert_eq!(spelled.parse::<T>().unwrap().to_string(), spelled);
    true
}

/// Those of flags, and of fields that are strings.
pub(crate) fn values(bytes: &[u8]) -> bool {
    let text = &String::from_utf8_lossy(bytes);
    maia_policy_compiler::without_credentials(text);
    value::<Host>(text)
        | value::<Rule>(text)
        | value::<Publication>(text)
        | value::<maia_plan::agent::BaseUrl>(text)
        | value::<maia_api::Time>(text)
        | value::<maia_api::Span>(text)
        | value::<maia_api::Confirmation>(text)
        | value::<maia_api::SessionId>(text)
        | value::<terminal::Cursor>(text)
        | text.parse::<maia_terminal::Key>().is_ok()
}
