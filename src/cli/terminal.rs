//! Standard output and progress. No text from etcd reaches a terminal as a control sequence.

use std::borrow::Cow;
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::time::Duration;

use anyhow::Context;
use clap::builder::styling::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use crate::codec::yaml;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const NOTE: Style = AnsiColor::Yellow.on_default();
const GAP: usize = 3;
/// As in kubectl's tables.
const NARROWEST: usize = 3;

/// `text` with each control character written as an escape that JSON and YAML read back.
pub fn printable(text: &str) -> Cow<'_, str> {
    // The others reorder what a terminal shows.
    let is_unsafe =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut safe = String::new();
    for c in text.chars() {
        match is_unsafe(c) {
            true => safe += &format!("\\u{:04x}", u32::from(c)),
            false => safe.push(c),
        }
    }
    safe.into()
}

/// A spinner, or with a `total` a bar. It is drawn only if standard error is a terminal.
pub fn progress(message: &'static str, total: Option<usize>) -> ProgressBar {
    let (bar, template) = match total {
        Some(total) => (
            ProgressBar::new(total as u64),
            "{bar:30} {pos}/{len} {wide_msg}",
        ),
        None => (ProgressBar::new_spinner(), "{spinner} {msg} {elapsed}"),
    };
    let bar = bar
        .with_style(ProgressStyle::with_template(template).expect("the templates are constants"))
        .with_message(message)
        .with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}

/// Writing never fails: after a fault nothing more is written, and [`finish`](Self::finish) tells.
pub struct Terminal {
    out: BufWriter<Stdout>,
    is_screen: bool,
    colour: bool,
    fault: Option<io::Error>,
}

impl Terminal {
    pub fn new() -> Self {
        let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        let is_screen = io::stdout().is_terminal() && !is_dumb;
        Self {
            is_screen,
            colour: is_screen && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
            out: BufWriter::new(io::stdout()),
            fault: None,
        }
    }

    pub fn line(&mut self, style: Style, text: &str) {
        let style = if self.colour { style } else { PLAIN };
        self.verbatim(format!("{style}{}{style:#}\n", printable(text)).as_bytes());
    }

    /// JSON or YAML, whose only line breaks are its own.
    pub fn lines(&mut self, text: &str) {
        text.lines().for_each(|line| self.line(PLAIN, line));
    }

    /// Values that the user picked out. A pipe or a file gets them exactly, and a terminal gets no
    /// control character but line breaks and tabs.
    pub fn values(&mut self, text: &str) {
        if !self.out.get_ref().is_terminal() {
            return self.verbatim(text.as_bytes());
        }
        for piece in text.split_inclusive(['\n', '\t']) {
            let (body, spacing) = piece.split_at(piece.trim_end_matches(['\n', '\t']).len());
            self.verbatim(format!("{}{spacing}", printable(body)).as_bytes());
        }
    }

    /// Only for the program's own text.
    pub fn verbatim(&mut self, bytes: &[u8]) {
        if self.fault.is_none() {
            self.fault = self.out.write_all(bytes).err();
        }
    }

    /// Whether it can be [redrawn](Self::redraw).
    pub fn is_screen(&self) -> bool {
        self.is_screen
    }

    /// Replaces what the screen shows. Long lines are cut meanwhile, not wrapped.
    pub fn redraw(&mut self, draw: impl FnOnce(&mut Self)) {
        self.verbatim(b"\x1b[H\x1b[J\x1b[?7l");
        draw(self);
        self.verbatim(b"\x1b[?7h");
        self.flush();
    }

    /// Whether anybody still reads.
    pub fn is_open(&self) -> bool {
        self.fault.is_none()
    }

    pub fn flush(&mut self) {
        if self.fault.is_none() {
            self.fault = self.out.flush().err();
        }
    }

    /// A closed pipe is no error.
    pub fn finish(mut self) -> anyhow::Result<()> {
        self.flush();
        let fault = self.fault.filter(|e| e.kind() != io::ErrorKind::BrokenPipe);
        fault
            .map_or(Ok(()), Err)
            .context("cannot write to standard output")
    }
}

/// The formats for programs.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Data {
    Json,
    Yaml,
}

impl Data {
    pub fn text(self, value: &impl Serialize) -> anyhow::Result<String> {
        if self == Self::Json {
            return Ok(serde_json::to_string_pretty(value)?);
        }
        let mut out = Vec::new();
        yaml::document(&serde_json::to_vec(value)?, &mut out)?;
        Ok(String::from_utf8(out)?)
    }
}

/// Aligned columns. Rows may be printed in batches: a column widens, and never narrows.
#[derive(Default)]
pub struct Table {
    widths: Vec<usize>,
    rows: Vec<(Style, Vec<String>)>,
}

impl Table {
    pub fn titled(titles: &[&str]) -> Self {
        let mut table = Self::default();
        table.row(BOLD, titles);
        table
    }

    pub fn row(&mut self, style: Style, cells: &[impl AsRef<str>]) {
        let cells = Vec::from_iter(
            cells
                .iter()
                .map(|cell| printable(cell.as_ref()).into_owned()),
        );
        self.widths
            .resize(self.widths.len().max(cells.len()), NARROWEST);
        for (width, cell) in self.widths.iter_mut().zip(&cells) {
            *width = cell.chars().count().max(*width);
        }
        self.rows.push((style, cells));
    }

    pub fn print(&mut self, terminal: &mut Terminal) {
        for (style, cells) in self.rows.drain(..) {
            let mut line = String::new();
            for (cell, width) in cells.iter().zip(&self.widths) {
                line += cell;
                line.extend(std::iter::repeat_n(' ', width + GAP - cell.chars().count()));
            }
            terminal.line(style, line.trim_end());
        }
    }
}
