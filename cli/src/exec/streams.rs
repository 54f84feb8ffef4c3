//! Decides what the command gets for each of descriptors 0, 1 and 2.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use maia_api::exec::{Input, Output};
use maia_channel::shareable_pipe;
use rustix::fs::{FileType, Stat};
use rustix::stdio::{stderr, stdin, stdout};

use super::input::InputRelay;
use super::output::OutputRelay;

/// A pipe holds this much at first.
pub(super) const SMALL_PIPE_BYTES: usize = 64 << 10;
/// The most that Linux lets anyone ask for by default. Larger pipes make up for the extra hop.
pub(super) const LARGE_PIPE_BYTES: usize = 1 << 20;

pub(super) struct Streams {
    pub(super) input_kind: Input,
    pub(super) output_kinds: [Output; 2],
    pub(super) input: Option<InputRelay>,
    pub(super) outputs: Vec<OutputRelay>,
    /// The caller's terminal, if any of the three is one.
    pub(super) terminal: Option<BorrowedFd<'static>>,
}

impl Streams {
    /// Also returns the descriptors to send with the request.
    pub(super) fn survey() -> io::Result<(Self, Vec<OwnedFd>)> {
        let own = [stdin(), stdout(), stderr()];
        let status = [rustix::fs::fstat(own[0])?, rustix::fs::fstat(own[1])?, rustix::fs::fstat(own[2])?];
        let is_device = |index: usize| kind(&status[index]).is_char_device();
        let is_null = |index: usize| is_device(index) && status[index].st_rdev == rustix::fs::makedev(1, 3);
        let is_terminal =
            [0, 1, 2].map(|index| is_device(index) && !is_null(index) && rustix::termios::isatty(own[index]));
        let terminal = is_terminal.iter().position(|is| *is).map(|index| own[index]);

        let mut passed = Vec::new();
        let (mut input, mut outputs) = (None, Vec::new());
        let input_kind = if is_terminal[0] {
            Input::Terminal
        } else if is_null(0) {
            Input::Null
        } else {
            let (reader, writer) = shareable_pipe(0o444)?;
            input = Some(InputRelay::new(kind(&status[0]), writer));
            passed.push(reader);
            let is_file = kind(&status[0]).is_file();
            passed.extend(is_file.then(|| own[0].try_clone_to_owned()).transpose()?);
            if is_file { Input::PipeOrFile } else { Input::Pipe }
        };

        let mut output_kinds = [Output::Pipe; 2];
        for index in [1, 2] {
            let is_same =
                |other: &Stat| (other.st_dev, other.st_ino) == (status[index].st_dev, status[index].st_ino);
            if is_terminal[index] {
                output_kinds[index - 1] = Output::Terminal;
            } else if is_null(index) {
                output_kinds[index - 1] = Output::Null;
            } else if let Some(shared) = passed.last().filter(|_| index == 2 && is_same(&status[1])) {
                // One pipe keeps the two in the order in which they were written.
                passed.push(shared.try_clone()?);
            } else {
                let (reader, writer) = shareable_pipe(0o666)?;
                outputs.push(OutputRelay::new(reader, own[index], kind(&status[index])));
                passed.push(writer);
            }
        }
        Ok((Self { input_kind, output_kinds, input, outputs, terminal }, passed))
    }
}

fn kind(status: &Stat) -> FileType {
    FileType::from_raw_mode(status.st_mode)
}
