//! All who are attached. At most one of them is the writer, whose keys and size count.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Instant;

use maia_api::terminal::{Event, Instruction, Role, Size};
use maia_api::{Error, Reply, exec};
use maia_channel::Ready;
use maia_terminal::{Audience, Effects, Emulator, Mirror};
use rustix::event::PollFlags;

use super::viewer::{Leaving, Viewer};

const READ_ONLY: &str = "Read-only: to type, attach with --takeover.";

#[derive(Default)]
pub(super) struct Viewers {
    present: Vec<Viewer>,
    leaving: Vec<Leaving>,
}

impl Viewers {
    pub(super) fn count(&self) -> usize {
        self.present.len()
    }

    pub(super) fn has_writer(&self) -> bool {
        self.present.iter().any(|viewer| viewer.is_writer)
    }

    pub(super) fn are_leaving(&self) -> bool {
        !self.leaving.is_empty()
    }

    /// Returns the size that the terminal is to have.
    pub(super) fn admit(
        &mut self,
        mut viewer: Viewer,
        role: Role,
        master: BorrowedFd,
    ) -> io::Result<Option<Size>> {
        for writer in self.present.iter_mut().filter(|it| it.is_writer && role == Role::Takeover) {
            writer.is_writer = false;
            writer.notify("Read-only: someone has taken over.");
            // It is sent nothing else until it leaves, so there is room.
            drop(writer.channel.try_send(&Reply(Ok(Event::Demoted)), &[]));
        }
        viewer.is_writer = role != Role::Viewer && !self.has_writer();
        viewer.begin(viewer.is_writer.then_some(master))?;
        viewer.notify(if viewer.is_writer { "" } else { READ_ONLY });
        let size = wanted_size(&viewer);
        self.present.push(viewer);
        Ok(size)
    }

    pub(super) fn interest(&self) -> impl Iterator<Item = (BorrowedFd<'_>, PollFlags)> {
        let present = self
            .present
            .iter()
            .flat_map(|it| [(it.channel.as_fd(), PollFlags::IN)].into_iter().chain(it.device()));
        present.chain(self.leaving.iter().map(Leaving::interest))
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.present.iter().filter_map(Viewer::deadline).min()
    }

    pub(super) fn audience(&self) -> Audience {
        Audience {
            has_follower: self.present.iter().any(Viewer::is_exact),
            has_writer: self.present.iter().any(|viewer| viewer.is_writer && viewer.keeps_up()),
        }
    }

    pub(super) fn show(&mut self, effects: &Effects, emulator: &mut Emulator) {
        self.present.iter_mut().for_each(|viewer| viewer.show(effects, emulator));
    }

    /// For a resize.
    pub(super) fn mirrors(&mut self) -> impl Iterator<Item = &mut Mirror> {
        self.present.iter_mut().map(|viewer| {
            viewer.repaint();
            &mut viewer.mirror
        })
    }

    /// Returns the size that the terminal is to have.
    pub(super) fn hear(&mut self, emulator: &mut Emulator) -> Option<Size> {
        let mut size = None;
        let left = self.present.extract_if(.., |viewer| {
            loop {
                match viewer.channel.receive_ready() {
                    Ok(Ready::Message(Instruction::Typed)) if viewer.is_writer => viewer.clear_notice(),
                    Ok(Ready::Message(Instruction::Typed)) => viewer.notify(READ_ONLY),
                    Ok(Ready::Message(Instruction::Resize(new))) => {
                        viewer.mirror.size = new.known();
                        viewer.repaint();
                        size = wanted_size(viewer).or(size);
                    }
                    Ok(Ready::Nothing) => return false,
                    Ok(Ready::Closed) | Err(_) => return true,
                }
            }
        });
        self.leaving.extend(left.filter_map(|viewer| viewer.leave(emulator, Ok(None))));
        size
    }

    pub(super) fn refresh(&mut self, emulator: &mut Emulator) {
        self.present.retain_mut(|viewer| viewer.refresh(emulator));
        self.leaving.retain_mut(Leaving::send);
    }

    pub(super) fn send_off(&mut self, emulator: &mut Emulator, end: &Result<exec::End, Error>) {
        self.leaving.extend(
            self.present.drain(..).filter_map(|viewer| viewer.leave(emulator, end.clone().map(Some))),
        );
    }
}

fn wanted_size(viewer: &Viewer) -> Option<Size> {
    viewer.mirror.size.filter(|_| viewer.is_writer).map(Size::bounded)
}
