//! One attached terminal. The keeper draws on it directly, and never reads from it: `maia` does that, being subject to
//! the shell's job control.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::time::{Duration, Instant};

use maia_api::terminal::{Event, Instruction, Size};
use maia_api::{Error, Reply, exec};
use maia_channel::{Channel, JsonLines, Outgoing};
use maia_plan::Bytes;
use maia_terminal::{Effects, Emulator, Mirror, blind_closing};
use rustix::event::PollFlags;
use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::termios::{OptionalActions, OutputModes, Termios, tcgetattr, tcsetattr};

/// A viewer that is this far behind is sent no more, and then a fresh screen.
const BEHIND_BYTES: usize = 256 << 10;
const FRAME: Duration = Duration::from_millis(20);
const NOTICE_TIME: Duration = Duration::from_secs(2);

pub(super) type ViewerChannel = Channel<Reply<Event>, Instruction, JsonLines>;

#[derive(Clone, Copy, PartialEq)]
enum Picture {
    /// Output can be passed on as it comes.
    Exact,
    /// Up to date, but cut to another size or under a notice.
    Painted,
    Stale,
}

pub(super) struct Viewer {
    pub(super) channel: ViewerChannel,
    pub(super) is_writer: bool,
    pub(super) mirror: Mirror,
    device: OwnedFd,
    /// As they were.
    flags: OFlags,
    modes: Option<Termios>,
    unsent: Vec<u8>,
    picture: Picture,
    next_paint: Instant,
    detach_key: String,
    notice: Option<(String, Instant)>,
}

/// A viewer's last message, on its way.
pub(super) struct Leaving(ViewerChannel, Outgoing);

impl Viewer {
    pub(super) fn new(
        connection: OwnedFd,
        device: OwnedFd,
        size: Option<Size>,
        detach_key: String,
    ) -> std::io::Result<Self> {
        let (flags, modes) = (rustix::fs::fcntl_getfl(&device)?, tcgetattr(&device).ok());
        // Now, since a key that is typed at the first sight of the screen could reach the client before it has done so.
        if let Some(mut raw) = modes.clone() {
            raw.make_raw();
            tcsetattr(&device, OptionalActions::Now, &raw)?;
        }
        let (channel, mut mirror) = (ViewerChannel::new(connection), Mirror::default());
        mirror.size = size.and_then(Size::known);
        let (is_writer, unsent, notice) = Default::default();
        let (picture, next_paint) = (Picture::Stale, Instant::now());
        Ok(Self {
            channel,
            is_writer,
            mirror,
            device,
            flags,
            modes,
            unsent,
            picture,
            next_paint,
            detach_key,
            notice,
        })
    }

    pub(super) fn begin(&self, master: Option<BorrowedFd>) -> std::io::Result<()> {
        self.channel.try_send(&Reply(Ok(Event::Attached)), master.as_slice())?;
        Ok(rustix::fs::fcntl_setfl(&self.device, self.flags | OFlags::NONBLOCK)?)
    }

    /// While it has something to be sent.
    pub(super) fn device(&self) -> Option<(BorrowedFd<'_>, PollFlags)> {
        (!self.unsent.is_empty()).then(|| (self.device.as_fd(), PollFlags::OUT))
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        let paint = (self.picture == Picture::Stale && self.unsent.is_empty()).then_some(self.next_paint);
        paint.or(self.notice.as_ref().map(|(_, until)| *until))
    }

    pub(super) fn is_exact(&self) -> bool {
        self.picture == Picture::Exact
    }

    pub(super) fn keeps_up(&self) -> bool {
        self.unsent.len() < BEHIND_BYTES
    }

    /// As soon as it can take it.
    pub(super) fn repaint(&mut self) {
        (self.picture, self.next_paint) = (Picture::Stale, Instant::now());
    }

    pub(super) fn notify(&mut self, lead: &str) {
        let text = format!(" {} detaches. {lead}", self.detach_key);
        self.notice = Some((text.trim_end().to_owned() + " ", Instant::now() + NOTICE_TIME));
        self.repaint();
    }

    pub(super) fn clear_notice(&mut self) {
        if self.notice.take().is_some() {
            self.repaint();
        }
    }

    pub(super) fn show(&mut self, effects: &Effects, emulator: &mut Emulator) {
        if self.is_writer && self.keeps_up() {
            self.unsent.extend(effects.for_writer.as_bytes());
        }
        if self.is_exact() && self.keeps_up() && !effects.needs_paint {
            // Before what is for the writer, which may ask where the cursor is.
            let at = self.unsent.len() - if self.is_writer { effects.for_writer.len() } else { 0 };
            self.unsent.splice(at..at, effects.for_followers.bytes());
            emulator.note_followed(&mut self.mirror);
        } else {
            self.picture = Picture::Stale;
        }
    }

    /// Whether its terminal is still there.
    pub(super) fn refresh(&mut self, emulator: &mut Emulator) -> bool {
        if self.notice.as_ref().is_some_and(|(_, until)| *until <= Instant::now()) {
            self.clear_notice();
        }
        let is_there = self.flush();
        if self.picture == Picture::Stale && self.unsent.is_empty() && self.next_paint <= Instant::now() {
            self.paint(emulator);
        }
        is_there && self.flush()
    }

    fn paint(&mut self, emulator: &mut Emulator) {
        let notice = self.notice.as_ref().map(|(text, _)| &**text);
        self.unsent.extend(emulator.paint(&mut self.mirror, notice).as_bytes());
        let is_exact = notice.is_none() && self.mirror.size.is_none_or(|size| size == emulator.size());
        (self.picture, self.next_paint) =
            (if is_exact { Picture::Exact } else { Picture::Painted }, Instant::now() + FRAME);
    }

    fn flush(&mut self) -> bool {
        if self.unsent.is_empty() {
            return true;
        }
        match rustix::io::write(&self.device, &self.unsent) {
            Ok(length) if length == self.unsent.len() => self.unsent = Vec::new(),
            Ok(length) => drop(self.unsent.drain(..length)),
            Err(error) => return matches!(error, Errno::AGAIN | Errno::INTR),
        }
        true
    }

    /// `maia` draws the rest, since it can wait. If it has been killed, its terminal is put back from here.
    pub(super) fn leave(
        mut self,
        emulator: &mut Emulator,
        end: Result<Option<exec::End>, Error>,
    ) -> Option<Leaving> {
        let is_stalled = !(self.flush() && self.unsent.is_empty());
        if self.notice.take().is_some() || self.picture == Picture::Stale {
            self.paint(emulator);
        }
        self.unsent.extend(emulator.closing(&self.mirror).as_bytes());
        let closing = Bytes(OsStringExt::from_vec(self.unsent.clone()));
        let mut last = self.channel.spell(&Reply(end.map(|end| Event::Left { closing, end }))).ok()?;
        let _ = rustix::fs::fcntl_setfl(&self.device, self.flags);
        if let Ok(is_sent) = self.channel.send_ready(&mut last, &[]) {
            return (!is_sent).then_some(Leaving(self.channel, last));
        }
        let _ = rustix::fs::fcntl_setfl(&self.device, self.flags | OFlags::NONBLOCK);
        if is_stalled || !(self.flush() && self.unsent.is_empty()) {
            let _ = rustix::io::write(&self.device, blind_closing().as_bytes());
        }
        // Unless the shell has seen to it already.
        let is_raw = tcgetattr(&self.device).is_ok_and(|now| !now.output_modes.contains(OutputModes::OPOST));
        self.modes
            .iter()
            .filter(|_| is_raw)
            .for_each(|modes| _ = tcsetattr(&self.device, OptionalActions::Now, modes));
        let _ = rustix::fs::fcntl_setfl(&self.device, self.flags);
        None
    }
}

impl Leaving {
    pub(super) fn interest(&self) -> (BorrowedFd<'_>, PollFlags) {
        (self.0.as_fd(), PollFlags::OUT)
    }

    /// Whether any is left.
    pub(super) fn send(&mut self) -> bool {
        self.0.send_ready(&mut self.1, &[]).is_ok_and(|is_sent| !is_sent)
    }
}
