//! Addresses as they may be shown.

pub fn without_credentials(address: &str) -> String {
    let Some((scheme, rest)) = address.split_once("://") else { return address.into() };
    let rest = rest.split('?').next().unwrap_or(rest);
    let host = rest[..rest.find('/').unwrap_or(rest.len())].rfind('@').map_or(0, |at| at + 1);
    format!("{scheme}://{}", &rest[host..])
}

#[cfg(test)]
mod tests {
    use super::without_credentials;

    #[test]
    fn an_address_loses_its_user_password_and_query() {
        assert_eq!(
            without_credentials("sparse+https://me:p@ss@example.com/a@b/?t=1"),
            "sparse+https://example.com/a@b/"
        );
        assert_eq!(without_credentials("vendored-sources"), "vendored-sources");
    }
}
