//! Runs the `sh` blocks of a page of the manual as they are written.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::process::Command;

use support::{ApiServer, Output, Process, Sidecar, run, tool, watchcache};
use tempfile::TempDir;

const PAGE: &str = include_str!("../../../docs/incidents.md");

/// The blocks that have not been run, and a shell that has `watchcache` and the tools.
pub struct Page {
    /// By their headings.
    blocks: Vec<(&'static str, VecDeque<&'static str>)>,
    variables: Vec<(&'static str, String)>,
    folder: TempDir,
}

impl Page {
    /// docs/incidents.md, where `watchcache` asks the sidecar and `kubectl` asks kube-apiserver.
    pub fn new(sidecar: &Sidecar, api: &ApiServer) -> Self {
        let variables = vec![
            ("WATCHCACHE_SERVER", sidecar.url("grpc")),
            ("KUBECONFIG", api.kubeconfig()),
        ];
        Self::of(PAGE, variables)
    }

    /// Any page, in a shell with these variables.
    pub fn of(page: &'static str, variables: Vec<(&'static str, String)>) -> Self {
        let sections = page.split("\n## ").skip(1).map(|section| {
            let blocks = section.split("```sh\n").skip(1);
            let blocks = blocks.map(|block| block.split("```").next().unwrap());
            (section.lines().next().unwrap(), blocks.collect())
        });
        Self {
            blocks: sections.collect(),
            variables,
            folder: TempDir::new().unwrap(),
        }
    }

    /// A file in the shell's folder.
    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Runs the next block under `heading`, which must succeed. Each of `values` replaces a text of
    /// the block, such as an example's revision.
    pub async fn run(&mut self, heading: &str, values: &[(&str, &str)]) -> Output {
        let mut script = self.next(heading).to_owned();
        for (example, value) in values {
            assert!(script.contains(example), "no {example:?} in {script}");
            script = script.replace(example, value);
        }
        let output = run(self.shell(&script), "").await;
        assert!(output.status.success(), "{script}{output:#?}");
        output
    }

    /// Starts the next block under `heading`, which is one command that does not end.
    pub fn spawn(&mut self, heading: &str) -> Process {
        let script = format!("exec {}", self.next(heading));
        Process::spawn(heading, self.shell(&script))
    }

    pub fn assert_all_were_run(&mut self) {
        self.blocks.retain(|(_, blocks)| !blocks.is_empty());
        assert!(self.blocks.is_empty(), "not run: {:#?}", self.blocks);
    }

    fn next(&mut self, heading: &str) -> &'static str {
        let section = self.blocks.iter_mut().find(|(title, _)| *title == heading);
        let block = section.and_then(|(_, blocks)| blocks.pop_front());
        block.unwrap_or_else(|| panic!("there is no further block under {heading:?}"))
    }

    fn shell(&self, script: &str) -> Command {
        let programs = [watchcache(&[]).get_program().into(), tool("kubectl")];
        let folders = programs.iter().flat_map(|program| program.parent());
        let path = std::env::join_paths(folders.chain(["/usr/bin", "/bin"].map(Path::new)));
        let mut command = Command::new("bash");
        command
            .env_clear()
            .envs(self.variables.clone())
            .env("PATH", path.unwrap())
            .env("HOME", self.folder.path())
            .current_dir(&self.folder)
            .args(["-euo", "pipefail", "-c", script]);
        command
    }
}
