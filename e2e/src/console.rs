//! The web console, started as a user starts it.

use std::process::Command;

use tempfile::TempDir;

use crate::{Plugin, Process, Request, scratch_dir};

/// A running `kubectl operator console`. Dropping it stops it.
pub struct Console {
    /// What it printed: the address of its first page, with the secret, ending in a slash.
    pub address: String,
    /// The program.
    pub process: Process,
    _directory: TempDir,
}

impl Plugin {
    /// Starts the console.
    pub fn console(&self) -> Console {
        Console::start(self.command(&[]))
    }
}

impl Console {
    /// Starts it with the plugin's command, and waits for its address.
    pub fn start(mut plugin: Command) -> Self {
        plugin.args(["console", "--no-open"]);
        let directory = scratch_dir("console");
        let log = directory.path().join("console.log");
        let process = Process::spawn(plugin, &log);
        process.show_log_on_failure();
        let address = || {
            let log = process.log();
            let line = log.split_inclusive('\n').find(|line| line.starts_with("http://"))?;
            line.strip_suffix('\n').map(str::to_owned)
        };
        process.wait_until("the console's address", || address().is_some());
        Self { address: address().unwrap_or_default(), process, _directory: directory }
    }

    /// `http://127.0.0.1:<port>`.
    pub fn origin(&self) -> &str {
        self.address.rsplitn(3, '/').last().unwrap_or_default()
    }

    /// The address of a page, such as `package?name=kite`.
    pub fn url(&self, page: &str) -> String {
        format!("{}{page}", self.address)
    }

    /// A `GET` of a page.
    pub fn get(&self, page: &str) -> Request {
        Request::get(&self.url(page))
    }

    /// A form, sent as from one of its own pages.
    pub fn post(&self, page: &str, fields: &str) -> Request {
        let request = Request::new("POST", &self.url(page)).header("origin", self.origin());
        request.body("application/x-www-form-urlencoded", fields.to_owned())
    }
}
