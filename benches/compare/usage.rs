//! What a process has used, as the kernel counts it.

use std::fs;
use std::time::Duration;

use support::eventually;

/// The meters of one process.
pub struct Usage {
    pid: u32,
}

impl Usage {
    pub fn of(pid: u32) -> Self {
        Self { pid }
    }

    /// User and system time of all its threads, ended ones too. /proc has that only in 10 ms ticks.
    #[cfg(target_os = "linux")]
    pub fn cpu(&self) -> Duration {
        let clock =
            nix::time::clock_getcpuclockid(nix::unistd::Pid::from_raw(self.pid.cast_signed()));
        clock
            .and_then(|clock| clock.now())
            .expect("read a process's CPU clock")
            .into()
    }

    #[cfg(not(target_os = "linux"))]
    pub fn cpu(&self) -> Duration {
        unreachable!("the benchmark refuses to start on this system")
    }

    /// Waits until it has all but stopped working, so that it disturbs no measurement.
    pub async fn settle(&self, name: &str) {
        eventually(&format!("{name} is idle"), async || {
            let before = self.cpu();
            tokio::time::sleep(Duration::from_secs(1)).await;
            self.cpu() - before < Duration::from_millis(50)
        })
        .await;
    }

    /// Its resident bytes.
    pub fn memory(&self) -> u64 {
        proc_bytes(&format!("{}/status", self.pid), "VmRSS")
    }

    /// Starts [`peak_memory`](Self::peak_memory) afresh.
    pub fn reset_peak(&self) {
        fs::write(format!("/proc/{}/clear_refs", self.pid), "5").expect("reset the peak");
    }

    /// The most that [`memory`](Self::memory) has been.
    pub fn peak_memory(&self) -> u64 {
        proc_bytes(&format!("{}/status", self.pid), "VmHWM")
    }
}

/// The value of the first `name: value` line of a file under /proc.
pub fn proc_field(file: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(format!("/proc/{file}")).ok()?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields
        .find(|(key, _)| key.trim() == name)
        .map(|(_, value)| value.trim().to_owned())
}

/// The same, for a size in kibibytes.
pub fn proc_bytes(file: &str, name: &str) -> u64 {
    let size =
        proc_field(file, name).and_then(|size| size.strip_suffix(" kB")?.parse::<u64>().ok());
    size.unwrap_or_else(|| panic!("/proc/{file} has no {name}")) * 1024
}
