//! Answers what the Node asks of a terminal, at once or when there is something to say.

use std::collections::VecDeque;
use std::os::fd::{BorrowedFd, OwnedFd};

use maia_api::terminal::{Cursor, Gap, Role, Screen, Size, Steered, Text, has_ended};
use maia_api::{Code, Error};
use maia_supervisor_protocol::Done;
use maia_supervisor_protocol::terminal::{Action, Answer, Lines, Request};
use maia_supervisor_protocol::visit::News;
use maia_terminal::{Excerpt, Search};
use rustix::event::PollFlags;

use super::Terminal;
use super::viewer::Viewer;
use crate::door::Visitor;

const MOST_VIEWERS: usize = 64;
/// Of the last changes. A retry comes only for one that was under way when the Node died.
const REMEMBERED: usize = 64;

enum Awaited {
    Match(Search),
    Lines(u64),
}

#[derive(Default)]
pub(super) struct Askers {
    /// Each stays until it hangs up.
    present: Vec<(Visitor, Option<Awaited>)>,
    steered: VecDeque<(String, Steered)>,
}

impl Askers {
    pub(super) fn interest(&self) -> impl Iterator<Item = (BorrowedFd<'_>, PollFlags)> {
        self.present.iter().map(|(visitor, _)| visitor.interest())
    }

    pub(super) fn attend(&mut self) {
        self.present.retain_mut(|(visitor, _)| visitor.attend());
    }
}

impl Terminal {
    /// Returns a signal to send.
    pub(crate) fn answer(
        &mut self,
        request: Request,
        mut visitor: Visitor,
        descriptors: Vec<OwnedFd>,
    ) -> Option<i32> {
        self.rest.note(0);
        let (mut awaited, mut signal) = (None, None);
        let answer = match request {
            Request::Read { after, tail } => self.emulator.read(after, tail).map(|it| Some(self.text(it))),
            Request::Screen => {
                let (text, cursor) = (self.emulator.screen_text(), self.emulator.end());
                Ok(Some(self.text(Excerpt { text, final_bytes: 0, gap: None, cursor, has_more: false })))
            }
            Request::Lines { since, waits: true, .. } => {
                self.look(awaited.insert(Awaited::Lines(since.unwrap_or(0))))
            }
            Request::Lines { since, tail, .. } => self.lines(since, tail).map(Some),
            Request::Wait { pattern, after, waits } => Search::new(&pattern, after)
                .and_then(|search| self.look(awaited.insert(Awaited::Match(search))))
                .map(|found| found.or((!waits).then_some(Answer::Match(None)))),
            Request::Steer { receipt, action } => {
                self.steer(receipt, action, &mut signal).map(|it| Some(Answer::Steered(it)))
            }
            Request::Attach { role, size, detach_key } => {
                self.attach(descriptors, role, size, detach_key).map(|()| Some(Answer::Done(Done)))
            }
            Request::Share(bytes) => {
                self.emulator.limit_history(bytes as usize);
                Ok(Some(Answer::Done(Done)))
            }
            Request::Dismiss => {
                self.dismiss();
                Ok(Some(Answer::Done(Done)))
            }
        };
        let stays = answer.transpose().is_none_or(|answer| {
            awaited = None;
            visitor.tell(&News::Terminal(answer))
        });
        self.askers.present.extend(stays.then_some((visitor, awaited)));
        signal
    }

    /// After output.
    pub(super) fn answer_waiting(&mut self) {
        let mut present = std::mem::take(&mut self.askers.present);
        present.retain_mut(|(visitor, awaited)| {
            awaited.as_mut().and_then(|it| self.look(it).transpose()).is_none_or(|answer| {
                *awaited = None;
                visitor.tell(&News::Terminal(answer))
            })
        });
        self.askers.present = present;
    }

    /// `None` while there is more to wait for.
    fn look(&mut self, awaited: &mut Awaited) -> Result<Option<Answer>, Error> {
        match awaited {
            Awaited::Match(search) => {
                let found = self.emulator.look(search)?;
                Ok((found.is_some() || self.has_ended).then_some(Answer::Match(found)))
            }
            Awaited::Lines(since) if *since == self.emulator.final_bytes() && !self.has_ended => Ok(None),
            Awaited::Lines(since) => self.lines(Some(*since), None).map(Some),
        }
    }

    fn screen(&mut self) -> Screen {
        Screen {
            viewers: self.viewers.count(),
            has_writer: self.viewers.has_writer(),
            ..self.emulator.screen()
        }
    }

    fn text(&mut self, Excerpt { text, gap, cursor, has_more, .. }: Excerpt) -> Answer {
        let gap = gap.map(|oldest_available_cursor| Gap { oldest_available_cursor });
        Answer::Text(Text {
            session_id: self.session,
            text,
            cursor,
            has_more,
            gap,
            screen: self.screen(),
            ended: self.has_ended,
        })
    }

    fn lines(&mut self, since: Option<u64>, tail: Option<u32>) -> Result<Answer, Error> {
        let after = since.map(|offset| Cursor { run: self.run, offset, beyond: None });
        let Excerpt { mut text, final_bytes, gap, cursor, .. } = self.emulator.read(after, tail)?;
        text.truncate(final_bytes);
        let (offset, written) = (cursor.offset, self.emulator.final_bytes());
        Ok(Answer::Lines(Lines { text, offset, written, has_gap: gap.is_some(), has_ended: self.has_ended }))
    }

    fn attach(
        &mut self,
        passed: Vec<OwnedFd>,
        role: Role,
        size: Option<Size>,
        key: String,
    ) -> Result<(), Error> {
        let master = self.pty.master().ok_or_else(|| has_ended(self.session))?;
        if self.viewers.count() == MOST_VIEWERS {
            return Err(Error::new(
                Code::Saturated,
                format!("{MOST_VIEWERS} are attached already"),
                "detach one",
            ));
        }
        let admit = || {
            let [connection, device] =
                passed.try_into().or(Err(std::io::Error::other("a descriptor is missing")))?;
            self.viewers.admit(Viewer::new(connection, device, size, key)?, role, master)
        };
        admit().map_err(Error::during("attach"))?.into_iter().for_each(|size| self.resize(size));
        Ok(())
    }

    fn steer(&mut self, receipt: String, action: Action, signal: &mut Option<i32>) -> Result<Steered, Error> {
        if let Some((_, first)) = self.askers.steered.iter().find(|(known, _)| *known == receipt) {
            return Ok(first.clone());
        }
        self.pty.master().ok_or_else(|| has_ended(self.session))?;
        let cursor = self.emulator.end();
        match action {
            Action::Write(_) if self.pty.is_backed_up() => {
                let message = "the program has not read what was typed before";
                return Err(Error::new(Code::Saturated, message, "wait for it, or send it a signal"));
            }
            Action::Write(input) => self.pty.write(&self.emulator.keyboard().encode(&input)?),
            Action::Resize { columns, rows } => {
                let now = self.emulator.size();
                self.resize(
                    Size { columns: columns.unwrap_or(now.columns), rows: rows.unwrap_or(now.rows) }
                        .bounded(),
                );
            }
            Action::Signal(number) => *signal = Some(number),
        }
        let steered = Steered { session_id: self.session, cursor, screen: self.screen() };
        self.askers.steered.truncate(REMEMBERED - 1);
        self.askers.steered.push_front((receipt, steered.clone()));
        Ok(steered)
    }
}
