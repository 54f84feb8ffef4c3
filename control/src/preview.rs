//! A preview's confirmation: signed by the Node, bound to one input and its effects, and short-lived.

use hmac::{Hmac, KeyInit, Mac};
use maia_api::{Error, Time, check_claims, claim_effects};
use sha2::Sha256;

use crate::Result;
use crate::store::Store;

#[derive(Default)]
pub(crate) struct Effects {
    /// They name each target in full, so that a reference that has come to mean another shows as a change.
    pub(crate) lines: Vec<String>,
    /// Not bound: on a busy Node no preview could otherwise be confirmed.
    pub(crate) sessions: Vec<String>,
    /// Not bound either.
    pub(crate) next_fires: Vec<String>,
}

impl Effects {
    pub(crate) fn new(lines: Vec<String>) -> Self {
        Self { lines, ..Self::default() }
    }
}

pub(crate) fn sign(store: &Store, input_digest: &str, effects: &Effects) -> Result<(String, Time)> {
    let (claims, expiry) = claim_effects(&effects.lines);
    let signature = hex::encode(signer(store, input_digest, &claims)?.finalize().into_bytes());
    Ok((format!("{claims}.{signature}"), expiry))
}

pub(crate) fn check(store: &Store, input_digest: &str, effects: &Effects, token: &str) -> Result<()> {
    let next_step = "preview it again with --dry-run";
    let (claims, signature) = token.rsplit_once('.').unwrap_or_default();
    let is_genuine = signer(store, input_digest, claims)?
        .verify_slice(&hex::decode(signature).unwrap_or_default())
        .is_ok();
    if !is_genuine {
        return Err(Error::invalid("the confirmation is not for this input, folder and Node", next_step));
    }
    check_claims(claims, &effects.lines)
}

/// A digest that only this Node can make, so that it cannot be used to test guesses.
pub(crate) fn seal(store: &Store, input_digest: &str) -> Result<String> {
    Ok(hex::encode(signer(store, input_digest, "")?.finalize().into_bytes()))
}

fn signer(store: &Store, input_digest: &str, claims: &str) -> Result<Hmac<Sha256>> {
    let (secret,): (Vec<u8>,) = store.one("SELECT secret FROM node", [])?;
    let signer = Hmac::<Sha256>::new_from_slice(&secret).expect("HMAC takes a key of any length");
    Ok(signer.chain_update(input_digest).chain_update(claims))
}
