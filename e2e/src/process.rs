//! A child process that logs to a file, can be stopped and started again, and ends with its owner.

use std::{
    cell::RefCell,
    ffi::OsString,
    fs,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::Once,
};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};

use crate::{scratch::process_group, until, until_some};

const SHOWN_LINES: usize = 40;

thread_local! {
    /// The logs that would explain a failure of the test on this thread.
    static RELEVANT_LOGS: RefCell<Vec<PathBuf>> = const { RefCell::new(Vec::new()) };
}

/// A running, or stopped, program.
pub struct Process {
    command: Mutex<Command>,
    child: Mutex<Child>,
    log: PathBuf,
}

impl Process {
    /// Starts `command`, with its output appended to `log`.
    pub fn spawn(mut command: Command, log: &Path) -> Self {
        let open = || fs::File::options().create(true).append(true).open(log).expect("the log can be opened");
        command.process_group(process_group()).stdin(Stdio::null()).stdout(open()).stderr(open());
        Self { child: Mutex::new(launch(&mut command)), command: Mutex::new(command), log: log.into() }
    }

    /// `kill -9`, and waits for the end.
    pub fn kill(&self) {
        let mut child = self.child.lock();
        let _ = child.kill();
        let _ = child.wait();
    }

    /// SIGTERM, and waits for the end.
    #[track_caller]
    pub fn terminate(&self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait_exit()
    }

    /// Freezes the process, as a long pause or a partition would.
    pub fn pause(&self) {
        self.signal(Signal::STOP);
    }

    /// Lets a paused process go on.
    pub fn resume(&self) {
        self.signal(Signal::CONT);
    }

    /// Waits for the process to end by itself.
    #[track_caller]
    pub fn wait_exit(&self) -> ExitStatus {
        until_some(&format!("the process that writes {} to end", self.log.display()), || self.exit_status())
    }

    /// Kills the process if it runs, and starts it again with these arguments added for good.
    pub fn respawn(&self, more: &[&str]) {
        self.kill();
        *self.child.lock() = launch(self.command.lock().args(more.iter().map(OsString::from)));
    }

    /// Whether it has not ended.
    pub fn is_running(&self) -> bool {
        self.exit_status().is_none()
    }

    /// Its current process ID.
    pub fn pid(&self) -> u32 {
        self.child.lock().id()
    }

    /// Everything that it has logged, over all its starts.
    pub fn log(&self) -> String {
        read_log(&self.log)
    }

    /// The file that it logs to.
    pub fn log_path(&self) -> &Path {
        &self.log
    }

    /// The most memory that it has had resident since its last start.
    pub fn peak_bytes(&self) -> u64 {
        self.memory("VmHWM:")
    }

    /// The memory that it has resident now.
    pub fn resident_bytes(&self) -> u64 {
        self.memory("VmRSS:")
    }

    fn memory(&self, field: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).expect("the process runs");
        let amount = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next());
        amount.and_then(|kibibytes| kibibytes.parse::<u64>().ok()).expect("Linux reports it") * 1024
    }

    /// Waits until `ready`, and fails at once, with the log, if the process ends first.
    #[track_caller]
    pub fn wait_until(&self, what: &str, mut ready: impl FnMut() -> bool) {
        until(what, || {
            if let Some(status) = self.exit_status() {
                panic!("while waiting for {what}, the process ended with {status}:\n{}", tail(&self.log));
            }
            ready()
        });
    }

    /// Has the end of the log printed if the calling thread panics.
    pub fn show_log_on_failure(&self) {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let previous = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                for log in RELEVANT_LOGS.try_with(RefCell::take).unwrap_or_default() {
                    eprintln!("---- end of {} ----\n{}\n", log.display(), tail(&log));
                }
                previous(panic);
            }));
        });
        RELEVANT_LOGS.with_borrow_mut(|logs| {
            logs.retain(|log| *log != self.log && log.exists());
            logs.push(self.log.clone());
        });
    }

    fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().try_wait().expect("the child is ours")
    }

    fn signal(&self, signal: Signal) {
        let mut child = self.child.lock();
        // Once it has been waited for, its ID may be another's.
        if let Ok(None) = child.try_wait() {
            kill_process(Pid::from_child(&child), signal).expect("the child can be signalled");
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

fn launch(command: &mut Command) -> Child {
    command.spawn().unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program()))
}

fn read_log(log: &Path) -> String {
    String::from_utf8_lossy(&fs::read(log).unwrap_or_default()).into_owned()
}

fn tail(log: &Path) -> String {
    let text = read_log(log);
    let lines: Vec<_> = text.lines().map(|line| format!("{line:.600}")).collect();
    lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n")
}
