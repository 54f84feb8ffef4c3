#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<maia_fuzz::Target> = LazyLock::new(|| {
    let wanted = std::env::var("MAIA_FUZZ_TARGET").unwrap_or_default();
    maia_fuzz::TARGETS.into_iter().find(|(name, _)| *name == wanted).expect("there is no such target").1
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    TARGET(bytes);
});
