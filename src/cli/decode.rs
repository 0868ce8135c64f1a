//! `watchcache decode`.

mod etcdctl;

use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;

use anyhow::{Context, bail};

use super::terminal::Terminal;
use crate::codec::{self, Pretty};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  etcdctl get /registry/pods/shop/web-1 --print-value-only | watchcache decode
  etcdctl get /registry/pods/shop/ --prefix -w json | watchcache decode")]
pub struct Args {
    /// The file that holds one value, or the output of etcdctl get -w json; standard input if absent or "-"
    file: Option<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut value = Vec::new();
    match args.file.filter(|path| path.as_os_str() != "-") {
        Some(path) => {
            value = std::fs::read(&path).with_context(|| format!("cannot read {path:?}"))?
        }
        None if io::stdin().is_terminal() => {
            bail!("name a file, or pipe a value in; see watchcache decode --help")
        }
        None => drop(
            io::stdin()
                .read_to_end(&mut value)
                .context("cannot read standard input")?,
        ),
    }
    let mut terminal = Terminal::new();
    // This heeds a byte order mark, which a shell on Windows writes.
    let (text, ..) = encoding_rs::UTF_8.decode(&value);
    if etcdctl::is_reply(&text) {
        return etcdctl::print(&text, &mut terminal).and(terminal.finish());
    }
    // etcdctl ends what it prints with a newline.
    let json = codec::decode(&value)
        .or_else(|error| value.strip_suffix(b"\n").map_or(Err(error), codec::decode))
        .context("cannot decode the value")?;
    let mut out = Vec::new();
    Pretty::default().push(&json, &mut out);
    terminal.lines(&String::from_utf8_lossy(&out));
    terminal.finish()
}
