//! All who are attached. At most one of them is the writer, whose keys and size count.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Instant;

use maia_api::terminal::{Instruction, Role, Size};
use maia_api::{Error, exec};
use maia_channel::{Ready, pending};
use maia_terminal::{Audience, Effects, Emulator, Mirror};
use rustix::event::PollFlags;

use super::pty::Pty;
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
    pub(super) fn admit(&mut self, mut viewer: Viewer, role: Role) -> Option<Size> {
        for writer in self.present.iter_mut().filter(|it| it.is_writer && role == Role::Takeover) {
            writer.is_writer = false;
            writer.notify("Read-only: someone has taken over.");
        }
        viewer.is_writer = role != Role::Viewer && !self.has_writer();
        viewer.notify(if viewer.is_writer { "" } else { READ_ONLY });
        let size = wanted_size(&viewer);
        self.present.push(viewer);
        size
    }

    /// While the program is not reading, a writer's keys wait in its connection.
    pub(super) fn interest(&self, is_backed_up: bool) -> impl Iterator<Item = (BorrowedFd<'_>, PollFlags)> {
        let present = self.present.iter().flat_map(move |viewer| {
            let events = if is_backed_up && viewer.is_writer { PollFlags::RDHUP } else { PollFlags::IN };
            [(viewer.channel.as_fd(), events)].into_iter().chain(viewer.device())
        });
        present.chain(self.leaving.iter().map(Leaving::interest))
    }

    pub(super) fn have_unread(&self) -> bool {
        self.present.iter().any(|viewer| viewer.channel.has_unread())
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
    pub(super) fn hear(&mut self, emulator: &mut Emulator, pty: &mut Pty) -> Option<Size> {
        let mut size = None;
        let mut has_left = |viewer: &mut Viewer| {
            let is_leaving = |viewer: &Viewer| !pending(viewer.channel.as_fd(), PollFlags::RDHUP).is_empty();
            while !(viewer.is_writer && pty.is_backed_up()) || is_leaving(viewer) {
                match viewer.channel.receive_ready() {
                    // What a program never reads must not pile up through one attach after another.
                    Ok(Ready::Message(Instruction::Input(_))) if viewer.is_writer && pty.is_backed_up() => {}
                    Ok(Ready::Message(Instruction::Input(keys))) if viewer.is_writer => {
                        pty.write(keys.as_encoded_bytes());
                        viewer.clear_notice();
                    }
                    // The mouse, and the window's focus.
                    Ok(Ready::Message(Instruction::Input(keys)))
                        if keys.as_encoded_bytes().starts_with(b"\x1b") => {}
                    Ok(Ready::Message(Instruction::Input(_))) => viewer.notify(READ_ONLY),
                    Ok(Ready::Message(Instruction::Resize(new))) => {
                        viewer.mirror.size = new.known();
                        viewer.repaint();
                        size = wanted_size(viewer).or(size);
                    }
                    Ok(Ready::Nothing) => break,
                    Ok(Ready::Closed) | Err(_) => return true,
                }
            }
            false
        };
        let left = self.present.extract_if(.., |viewer| has_left(viewer));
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
