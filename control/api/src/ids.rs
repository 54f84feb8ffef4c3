//! An ID is a kind and 32 hex digits.

use crate::spelled_as_string;

pub fn random() -> u128 {
    let mut bytes = [0; size_of::<u128>()];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())
        .expect("a short read cannot fail");
    u128::from_ne_bytes(bytes)
}

/// Declares a kind of ID.
#[macro_export]
macro_rules! id {
    ($name:ident, $kind:literal) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        pub struct $name(u128);

        impl $name {
            pub const KIND: &str = $kind;

            pub fn random() -> Self {
                Self($crate::random())
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                write!(formatter, "{}_{:032x}", $kind, self.0)
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let digits = text.strip_prefix(concat!($kind, "_")).filter(|digits| digits.len() == 32);
                let number = digits.and_then(|digits| u128::from_str_radix(digits, 16).ok());
                number.map(Self).ok_or_else(|| format!("{text:?} is not a {}'s ID", $kind))
            }
        }

        $crate::spelled_as_string!($name, concat!($kind, "_ and 32 hex digits"));
    };
}

id!(SessionId, "session");
id!(ProjectId, "project");
id!(GrantId, "grant");
id!(HoldId, "hold");
id!(ReceiptId, "receipt");
id!(ConnectionId, "connection");
id!(TurnId, "turn");
id!(ApprovalId, "approval");
id!(RoutineId, "routine");
id!(FireId, "fire");

/// A caller's name for one change, so that it can be retried.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct CommandId(String);

impl CommandId {
    pub fn random() -> Self {
        Self(format!("command_{:032x}", random()))
    }
}

impl std::fmt::Display for CommandId {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::str::FromStr for CommandId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_valid = (1..=256).contains(&text.len()) && !text.contains(char::is_control);
        is_valid.then(|| Self(text.into())).ok_or("a command ID is 1 to 256 bytes, with no control character")
    }
}

spelled_as_string!(CommandId, "1 to 256 bytes, with no control character");
