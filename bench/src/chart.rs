//! One chart of how far Maia is ahead of each peer.

use std::fmt::Write;
use std::sync::Mutex;

use crate::Result;

const LEFT: f64 = 400.0;
const ROW: usize = 26;
/// The length of a bar that is level with the peer. Each doubling adds as much again.
const STEP: f64 = 70.0;

static BARS: Mutex<Vec<(String, f64)>> = Mutex::new(Vec::new());

/// Above 1, Maia is that many times better.
pub(crate) fn note(name: impl Into<String>, lead: f64) {
    BARS.lock().expect("no thread panics with it").push((name.into(), lead));
}

pub(crate) fn draw() -> Result<String> {
    let bars = BARS.lock().expect("no thread panics with it");
    let (bottom, at) = (40 + ROW * bars.len(), |lead: f64| LEFT + STEP * (1.0 + lead.log2()).max(0.0));
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='820' height='{}' font-family='sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='10' y='22' font-weight='bold'>How many times better Maia is than the peer (log scale)</text>\n",
        bottom + 30
    );
    for (lead, name) in [(1.0, "level"), (2.0, "2×"), (4.0, "4×"), (8.0, "8×"), (16.0, "16×")] {
        let x = at(lead);
        writeln!(svg, "<path d='M{x} 34V{bottom}' stroke='#bbb'/>")?;
        writeln!(svg, "<text x='{x}' y='{}' text-anchor='middle'>{name}</text>", bottom + 16)?;
    }
    for (row, (name, lead)) in bars.iter().enumerate() {
        let (y, end, colour) = (40 + ROW * row, at(*lead), if *lead >= 2.0 { "#2563a8" } else { "#9db4cd" });
        writeln!(svg, "<text x='{}' y='{}' text-anchor='end'>{name}</text>", LEFT - 8.0, y + 13)?;
        writeln!(svg, "<path d='M{LEFT} {y}H{end:.0}v18H{LEFT}z' fill='{colour}'/>")?;
        writeln!(svg, "<text x='{:.0}' y='{}'>{lead:.2}</text>", end + 5.0, y + 13)?;
    }
    Ok(svg + "</svg>\n")
}
