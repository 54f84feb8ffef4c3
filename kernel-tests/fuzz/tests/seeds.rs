//! Replays every seed, and then the same few thousand damaged copies each time.

use std::fs;
use std::path::Path;

use maia_fuzz::TARGETS;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// libFuzzer names what it finds so. Every other seed is valid input.
const FINDINGS: [&str; 3] = ["crash-", "oom-", "timeout-"];

#[test]
fn no_seed_breaks_a_parser_whole_or_damaged() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), TARGETS.len());
    for (name, target) in TARGETS {
        let mut files = Vec::from_iter(fs::read_dir(folder.join(name)).unwrap().map(|it| it.unwrap().path()));
        files.sort();
        let seeds = Vec::from_iter(files.iter().map(|it| fs::read(it).unwrap()));
        for (file, seed) in files.iter().zip(&seeds) {
            let is_finding =
                FINDINGS.iter().any(|it| file.file_name().unwrap().to_str().unwrap().starts_with(it));
            assert!(target(seed) || is_finding, "{} is not understood", file.display());
        }
        let edits = prop::collection::vec(
            (any::<Index>(), 0..3usize, prop::collection::vec(any::<u8>(), 0..3)),
            1..4,
        );
        let damaged = (prop::sample::select(seeds), edits).prop_map(|(mut bytes, edits)| {
            for (at, removed, added) in edits {
                let at = at.index(bytes.len() + 1);
                bytes.splice(at..bytes.len().min(at + removed), added);
            }
            bytes
        });
        let config =
            Config { failure_persistence: None, rng_seed: RngSeed::Fixed(1), ..Config::with_cases(1000) };
        let ran = TestRunner::new(config).run(&damaged, |bytes| {
            target(&bytes);
            Ok(())
        });
        ran.unwrap_or_else(|error| panic!("{name}: {error}"));
    }
}
