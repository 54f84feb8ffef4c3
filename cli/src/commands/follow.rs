//! Reads that can go on as more arrives. Each reply says where the next request begins.

use std::time::Duration;

use maia_api::event::{Page, Read};
use maia_api::session::{Logs, Output};
use maia_api::{Error, Request, Span};

use crate::Result;
use crate::arguments::records::EventsCommand;
use crate::arguments::session;
use crate::node::{Client, whereabouts};
use crate::print::output::OutputWriter;
use crate::print::{Printer, notice, views};

const WAIT: Span = Span(Duration::from_hours(24));

pub(super) fn events(
    EventsCommand::Read { since, limit, follow }: EventsCommand,
    printer: Printer,
) -> Result<()> {
    let mut client = Client::following();
    // The first request does not wait, so that `now` has become a cursor before the Node can restart.
    let mut input = Read { since, limit: limit.or(follow.then_some(1000)), wait: None };
    loop {
        let page: Page = client.call(|| Request::new(input.clone(), None))?;
        if page.gap > 0 && printer == Printer::Text {
            notice(&format!("{} earlier events are no longer kept", page.gap));
        }
        if input.wait.is_none() || page.gap > 0 || !page.items.is_empty() {
            printer.result::<Read>(&page, |page| views::records::events(page, follow))?;
        }
        if !follow {
            return Ok(());
        }
        input = Read { since: Some(page.cursor), wait: Some(WAIT), ..input };
    }
}

pub(super) fn logs(asked: session::Logs, printer: Printer) -> Result<()> {
    let session::Logs { reference, follow, tail, since } = asked;
    let (mut client, mut writer) = (Client::following(), OutputWriter::new());
    let mut input = Logs { session: reference.session, since, tail, wait: None };
    // Without `follow` it reads what was there at first, or a busy Session would keep it going for ever.
    let (mut goal, mut whole, mut gap, mut lost) = (None, Vec::new(), 0, 0);
    loop {
        let mut output: Output = client.call(|| Request::new(input.clone(), whereabouts()))?;
        let is_last = match follow {
            true => output.ended && output.offset == output.written,
            false => output.offset >= *goal.get_or_insert(output.written),
        };
        let bytes = |output: &mut Output| output.take_bytes().map_err(Error::during("decode the output"));
        match printer {
            Printer::Text => {
                if output.gap > 0 {
                    notice(&format!("{} bytes of output are no longer kept here", output.gap));
                }
                writer.write(&bytes(&mut output)?)?;
                if output.lost > 0 {
                    notice(&format!("{} bytes at the end of a run were lost to a full disk", output.lost));
                }
            }
            Printer::Json if follow => printer.result::<Logs>(&output, |_| String::new())?,
            Printer::Json => {
                // One result has one gap, before its text.
                if output.gap > 0 {
                    gap += output.gap + std::mem::take(&mut whole).len() as u64;
                }
                lost += output.lost;
                whole.extend(bytes(&mut output)?);
                if is_last {
                    let (text, base64) = Output::spell(whole);
                    return printer
                        .result::<Logs>(&Output { text, base64, gap, lost, ..output }, |_| String::new());
                }
            }
        }
        if is_last {
            return writer.finish();
        }
        let session = output.session_id.to_string();
        input = Logs { session, since: Some(output.offset), tail: None, wait: follow.then_some(WAIT) };
    }
}
