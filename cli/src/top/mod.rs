//! `maia top`: the Node's resources, live.

mod draw;
mod model;

use std::io::{self, IsTerminal};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use maia_api::resources::{Read, Resources, Top};
use maia_api::session::{Logs, Output, Pause, Show, Shown, State, Stop, Unpause};
use maia_api::{CommandId, Error, Operation, Request, SessionId};
use nix::sys::signal::{SigSet, Signal};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};

use self::model::{Model, Screen};
use crate::Result;
use crate::node::Client;
use crate::print::{Printer, views};

const REFRESH: Duration = Duration::from_secs(1);
const OUTPUT_LINES: u32 = 200;

enum News {
    Terminal(io::Result<Event>),
    /// A change has been made, or has failed.
    Done(String),
    Signal,
}

pub(crate) fn run(printer: Printer) -> Result<()> {
    let mut client = Client::default();
    let first = read(&mut client)?;
    if printer == Printer::Json || !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
        return printer.result::<Top>(&first, views::resources::resources);
    }
    let mut terminal = ratatui::try_init().map_err(Error::during("use the terminal"))?;
    let watched = watch(&mut terminal, &mut client, Model::new(first));
    drop(terminal);
    let _ = ratatui::try_restore();
    watched
}

fn read(client: &mut Client) -> Result<Resources> {
    client.call(|| Request::new(Read {}, None))
}

fn watch(terminal: &mut DefaultTerminal, client: &mut Client, mut model: Model) -> Result<()> {
    let (sender, news) = mpsc::channel();
    // Read on a thread, so that the terminal is put back before this process ends.
    let signals = SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP]);
    signals.thread_block().map_err(Error::during("catch signals"))?;
    let (keys, caught) = (sender.clone(), sender.clone());
    std::thread::spawn(move || signals.wait().is_ok_and(|_| caught.send(News::Signal).is_ok()));
    // It reads on only when told to, so that it takes no key from a terminal that has been opened.
    let (read_on, permits) = mpsc::channel();
    std::thread::spawn(
        move || while keys.send(News::Terminal(event::read())).is_ok() && permits.recv().is_ok() {},
    );
    let mut due = Instant::now() + REFRESH;
    loop {
        if let Screen::Session { id, details, output } = &mut model.screen {
            (*details, *output) = open(client, *id)?;
        }
        terminal.draw(|frame| draw::draw(frame, &model)).map_err(Error::during("draw"))?;
        match news.recv_timeout(due.saturating_duration_since(Instant::now())) {
            Ok(News::Terminal(event)) => {
                let key = event.map_err(Error::during("read the keyboard"))?.as_key_press_event();
                if let Some(words) = key.and_then(|key| terminal_asked_for(key, &model, client)) {
                    (model.message, due) = (
                        step_aside(terminal, &words).map_err(Error::during("open the terminal"))?,
                        Instant::now(),
                    );
                } else if key.is_some_and(|key| !press(key, &mut model, &sender)) {
                    return Ok(());
                }
                let _ = read_on.send(());
            }
            Ok(News::Signal) => return Ok(()),
            Ok(News::Done(message)) => (model.message, due) = (Some(message), Instant::now()),
            Err(RecvTimeoutError::Timeout | RecvTimeoutError::Disconnected) => {
                model.update(read(client)?);
                due = Instant::now() + REFRESH;
            }
        }
    }
}

/// The words of the `maia terminal` command that `key` stands for, if it stands for one.
fn terminal_asked_for(key: KeyEvent, model: &Model, client: &mut Client) -> Option<[String; 2]> {
    match key.code {
        _ if model.stop_asked.is_some() || model.screen != Screen::List => None,
        KeyCode::Char('t') => Some(["create", "--attach"].map(Into::into)),
        KeyCode::Enter | KeyCode::Char('a') => {
            let session = model.chosen()?.id.to_string();
            let shown: Shown = client.call(|| Request::new(Show { session: session.clone() }, None)).ok()?;
            shown.session.terminal.map(|_| ["attach".into(), session])
        }
        _ => None,
    }
}

/// In a process of its own, which has the keyboard and its signals to itself. Returns its last notice or its error.
fn step_aside(terminal: &mut DefaultTerminal, words: &[String]) -> io::Result<Option<String>> {
    terminal.show_cursor().and_then(|()| ratatui::try_restore())?;
    // By its path it would be missed after an upgrade.
    let mut command = Command::new("/proc/self/exe");
    let ran = command.arg("terminal").args(words).stdin(Stdio::inherit()).stdout(Stdio::inherit()).output();
    *terminal = ratatui::try_init()?;
    Ok(String::from_utf8_lossy(&ran?.stderr)
        .lines()
        .rev()
        .find_map(|line| line.strip_prefix("maia: "))
        .map(Into::into))
}

/// Its record and the end of its output, as text.
fn open(client: &mut Client, id: SessionId) -> Result<(String, String)> {
    let shown: Shown = client.call(|| Request::new(Show { session: id.to_string() }, None))?;
    let logs = Logs { session: id.to_string(), since: None, tail: Some(OUTPUT_LINES), wait: None };
    let output = client
        .call(|| Request::new(logs.clone(), None))
        .map_or_else(|error| error.message, |it: Output| it.text);
    Ok((views::session::summary(&shown.session), output))
}

/// Whether to go on.
fn press(key: KeyEvent, model: &mut Model, sender: &Sender<News>) -> bool {
    let (asked, chosen) = (model.stop_asked.take(), model.chosen().map(|row| (row.id, row.state)));
    let (session, expected_revision) = (chosen.map(|(id, _)| id.to_string()).unwrap_or_default(), None);
    model.message = None;
    match (key.code, chosen) {
        (KeyCode::Char('c'), _) if key.modifiers == KeyModifiers::CONTROL => return false,
        (KeyCode::Char('y'), _) if let Some(id) = asked => {
            change(Stop { session: id.to_string(), grace: None, expected_revision }, "Stopped", sender);
        }
        _ if asked.is_some() => {}
        (KeyCode::Char('q') | KeyCode::Esc, _) if model.screen == Screen::List => return false,
        (KeyCode::Char('q') | KeyCode::Esc | KeyCode::Enter, _) if model.screen != Screen::List => {
            model.screen = Screen::List
        }
        (KeyCode::Enter | KeyCode::Char('o'), Some((id, _))) => {
            model.screen = Screen::Session { id, details: String::new(), output: String::new() };
        }
        (KeyCode::Up | KeyCode::Char('k'), _) => model.step(-1),
        (KeyCode::Down | KeyCode::Char('j'), _) => model.step(1),
        (KeyCode::PageUp, _) => model.step(-10),
        (KeyCode::PageDown, _) => model.step(10),
        (KeyCode::Char('s') | KeyCode::Tab, _) => model.sort_by_next(),
        (KeyCode::Char('r'), _) => model.reverse(),
        (KeyCode::Char('p'), Some((_, State::Paused))) => {
            change(Unpause { session, expected_revision }, "Unpaused", sender)
        }
        (KeyCode::Char('p'), Some(_)) => change(Pause { session, expected_revision }, "Paused", sender),
        (KeyCode::Char('x'), Some((id, _))) => model.stop_asked = Some(id),
        _ => {}
    }
    true
}

/// On a thread, because a stop can take its whole grace.
fn change<O: Operation + Send + 'static>(input: O, done: &'static str, sender: &Sender<News>) {
    let (request, sender) =
        (Request { command_id: Some(CommandId::random()), ..Request::new(input, None) }, sender.clone());
    std::thread::spawn(move || {
        let changed: Result<O::Output> = Client::default().call(|| request.clone());
        let _ = sender.send(News::Done(changed.map_or_else(|error| error.message, |_| done.into())));
    });
}
