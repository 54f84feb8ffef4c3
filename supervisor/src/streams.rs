//! Shares out a launch's descriptors between the command and its keeper.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;

use maia_api::Error;
use maia_api::exec::Input;
use maia_channel::shareable_pipe;
use maia_plan::Stream;
use maia_sandbox::{InputView, Manner};
use maia_supervisor_protocol::Holder;
use rustix::fs::{MemfdFlags, SealFlags};

use crate::pool::are_open;

pub(crate) struct Wiring {
    pub(crate) manner: Manner,
    pub(crate) streams: [Stream; 3],
    pub(crate) for_command: Vec<OwnedFd>,
    pub(crate) for_keeper: Vec<OwnedFd>,
}

impl Wiring {
    /// `passed` came with the launch.
    pub(crate) fn new(
        holder: &Holder,
        passed: Vec<OwnedFd>,
        view: impl FnOnce(BorrowedFd) -> Option<InputView>,
    ) -> Result<Self, Error> {
        let Holder::Caller { streams: asked, .. } = holder else {
            return Self::to_keeper(holder, passed).map_err(Error::during("make the Session's pipe"));
        };
        let (mut for_keeper, mut streams) = (passed, asked.to_plan());
        let mut for_command = for_keeper.split_off(2);
        let file = (asked.input == Input::PipeOrFile).then(|| for_command.remove(1));
        if let Some(view) = file.and_then(|file| view(file.as_fd())) {
            let copy = || view.as_fd().try_clone_to_owned().map_err(Error::during("pass on the input"));
            (streams[0], for_command[0]) = (Stream::File, copy()?);
            for_keeper.push(copy()?);
        }
        // A request may have waited a long time. One that was given up must not act after its retry has.
        if !are_open([for_keeper[1].as_fd()]) {
            let next_step = "keep the connection open, and silent, until it has";
            return Err(Error::invalid("the caller left before the command started", next_step));
        }
        Ok(Self { manner: Manner::Foreground, streams, for_command, for_keeper })
    }

    fn to_keeper(holder: &Holder, mut for_keeper: Vec<OwnedFd>) -> io::Result<Self> {
        let (streams, mut for_command) = if let Holder::Keeper { terminal: Some(_), .. } = holder {
            ([Stream::Terminal; 3], Vec::new())
        } else {
            // One pipe keeps output and errors in the order in which they were written.
            let (reader, writer) = shareable_pipe(0o666)?;
            if let Holder::Keeper { executor: Some(_), .. } = holder {
                let ((input, to_input), (from_output, output)) =
                    (shareable_pipe(0o666)?, shareable_pipe(0o666)?);
                for_keeper.extend([to_input, from_output, reader]);
                ([Stream::Pipe; 3], vec![input, output, writer])
            } else if let Holder::Keeper { input: Some(input), .. } = holder {
                for_keeper.push(reader);
                ([Stream::Pipe; 3], vec![sealed(input.as_encoded_bytes())?, writer.try_clone()?, writer])
            } else {
                for_keeper.push(reader);
                ([Stream::Null, Stream::Pipe, Stream::Pipe], vec![writer.try_clone()?, writer])
            }
        };
        let (outside, inside) = UnixStream::pair()?;
        for_keeper.push(outside.into());
        for_command.push(inside.into());
        Ok(Self { manner: Manner::Background, streams, for_command, for_keeper })
    }
}

/// A pipe would have to be fed, and this is whole whatever becomes of the Node.
fn sealed(input: &[u8]) -> io::Result<OwnedFd> {
    let file =
        File::from(rustix::fs::memfd_create("input", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
    file.write_all_at(input, 0)?;
    rustix::fs::fcntl_add_seals(
        &file,
        SealFlags::SEAL | SealFlags::SHRINK | SealFlags::GROW | SealFlags::WRITE,
    )?;
    Ok(file.into())
}
