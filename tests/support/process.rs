//! Child processes: servers that die with their owner, and commands that run to their end.

use std::fs::{self, File};
use std::process::{Child, Command, ExitStatus, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use parking_lot::Mutex;
use tempfile::NamedTempFile;

use crate::{eventually, eventually_some, within};

/// How many lines of a log a failing test prints.
const TAIL: usize = 12;

/// A running program, with its standard output and error in one log.
pub struct Process {
    name: String,
    command: Command,
    child: Mutex<Child>,
    log: NamedTempFile,
}

impl Process {
    /// Starts `command`; `name` stands for it in messages.
    pub fn spawn(name: &str, mut command: Command) -> Self {
        let (child, log) = launch(&mut command);
        Self {
            name: name.to_owned(),
            command,
            child: Mutex::new(child),
            log,
        }
    }

    /// Kills the program if it still runs, and starts the same command with an empty log.
    pub fn respawn(&mut self) {
        self.kill();
        (*self.child.get_mut(), self.log) = launch(&mut self.command);
    }

    /// The process id.
    pub fn pid(&self) -> u32 {
        self.child.lock().id()
    }

    /// Its resident bytes.
    pub fn resident(&self) -> usize {
        let mut ps = Command::new("ps");
        ps.args(["-o", "rss=", "-p", &self.pid().to_string()]);
        let output = ps.output().expect("run ps").stdout;
        let kibibytes = String::from_utf8_lossy(&output).trim().parse::<usize>();
        kibibytes.expect("the process is running") * 1024
    }

    /// All that it has printed since it last started.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).expect("read the log")).into_owned()
    }

    /// How it ended, if it has.
    pub fn status(&self) -> Option<ExitStatus> {
        self.child.lock().try_wait().expect("poll a child process")
    }

    /// Waits for it to end.
    pub async fn exited(&self) -> ExitStatus {
        eventually_some(&format!("{} exits", self.name), async || self.status()).await
    }

    /// Waits for `condition`, but fails at once if the program ends first.
    pub async fn until(&self, what: &str, mut condition: impl AsyncFnMut() -> bool) {
        eventually(&format!("{} {what}", self.name), async || {
            // Read first: what a program did just before it ended still counts.
            let status = self.status();
            let holds = condition().await;
            if let (false, Some(status)) = (holds, status) {
                panic!(
                    "{} ended ({status}) while we waited until it {what}",
                    self.name
                );
            }
            holds
        })
        .await;
    }

    /// Sends SIGKILL and reaps it.
    pub fn kill(&self) {
        let mut child = self.child.lock();
        // Either fails only if the child is gone already.
        let _ = child.kill();
        let _ = child.wait();
    }

    /// Sends SIGTERM, without waiting.
    pub fn terminate(&self) {
        self.signal(Signal::SIGTERM);
    }

    /// Stops it with its connections open, as a hung machine would.
    pub fn freeze(&self) {
        self.signal(Signal::SIGSTOP);
    }

    /// Undoes [`freeze`](Self::freeze).
    pub fn thaw(&self) {
        self.signal(Signal::SIGCONT);
    }

    fn signal(&self, signal: Signal) {
        // The id of a reaped child may be someone else's by now.
        assert_eq!(self.status(), None, "{} ended before {signal}", self.name);
        kill(Pid::from_raw(self.pid().cast_signed()), signal).expect("signal a child process");
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = fs::read(&self.log).unwrap_or_default();
            let log = String::from_utf8_lossy(&log);
            eprintln!("---- the end of {}'s log ----", self.name);
            for line in log.lines().skip(log.lines().count().saturating_sub(TAIL)) {
                eprintln!("{line:.600}");
            }
        }
    }
}

fn launch(command: &mut Command) -> (Child, NamedTempFile) {
    let log = NamedTempFile::new().expect("create a log file");
    let sink = || {
        File::options()
            .append(true)
            .open(&log)
            .expect("open the log file")
    };
    match command
        .stdin(Stdio::null())
        .stdout(sink())
        .stderr(sink())
        .spawn()
    {
        Ok(child) => (child, log),
        Err(error) => panic!("cannot start {command:?}: {error}"),
    }
}

/// What a finished command left.
#[derive(Debug)]
pub struct Output {
    /// How it ended.
    pub status: ExitStatus,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Output {
    /// The standard output of a command that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(
            self.status.success(),
            "{}\n{}{}",
            self.status,
            self.stdout,
            self.stderr
        );
        self.stdout
    }

    /// The standard error of a command that must have failed.
    #[track_caller]
    pub fn failure(self) -> String {
        assert!(
            !self.status.success(),
            "it succeeded\n{}{}",
            self.stdout,
            self.stderr
        );
        self.stderr
    }
}

/// Runs `command` to its end, with `input` as its standard input.
pub async fn run(command: Command, input: impl AsRef<[u8]>) -> Output {
    let what = format!("{command:?} ends");
    let stdin = NamedTempFile::new().expect("create an input file");
    fs::write(&stdin, input).expect("write the input file");
    let mut command = tokio::process::Command::from(command);
    command
        .stdin(stdin.reopen().expect("open the input file"))
        .kill_on_drop(true);
    let output = within(&what, command.output()).await;
    let output = output.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    Output {
        status: output.status,
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}
