//! The standard tools that figures are compared with, and the one that makes load.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use olm_e2e::{Process, Request, certificates, free_port, tools};

use super::report::timed;

/// The time of `gzip -d` on a file.
pub fn gunzip(file: &Path) -> Result<Duration> {
    timed(|| {
        let status = Command::new("gzip").arg("-dc").arg(file).stdout(Stdio::null()).status();
        ensure!(status.context("cannot run gzip")?.success(), "gzip failed on {}", file.display());
        Ok(())
    })
}

/// One nginx process that serves a directory over TLS, with the certificate that the servers have.
pub struct Nginx {
    pub url: String,
    _process: Process,
}

impl Nginx {
    pub fn find() -> Option<PathBuf> {
        tools::find("nginx").or(Some(PathBuf::from("/usr/sbin/nginx")).filter(|path| path.is_file()))
    }

    pub fn serve(program: &Path, directory: &Path) -> Result<Self> {
        let (port, tls, file) = (free_port(), certificates(), directory.join("nginx.conf"));
        let (cert, key) = (&tls.cert, &tls.key);
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {directory:?};"))
            .concat();
        let config = format!(
            "daemon off; master_process off; pid nginx.pid; events {{}}
             http {{ access_log off; keepalive_requests 1000000; {temporary}
                 server {{ listen 127.0.0.1:{port} ssl; root {directory:?};
                           ssl_certificate {cert:?}; ssl_certificate_key {key:?}; }} }}"
        );
        fs::write(&file, config)?;
        let mut command = Command::new(program);
        command.args(["-e", "stderr", "-p"]).arg(directory).arg("-c").arg(file);
        let process = Process::spawn(command, &directory.join("nginx.log"));
        let url = format!("https://127.0.0.1:{port}");
        process.wait_until("nginx", || Request::get(&url).try_send().is_ok());
        Ok(Self { url, _process: process })
    }
}

/// Asks for one URL over and over, with wrk.
pub struct Load<'a> {
    pub wrk: &'a Path,
    pub token: &'a str,
    pub connections: u32,
    pub seconds: u32,
}

impl Load<'_> {
    /// Replies of `size` bytes a second. Large ones are counted by the bytes received, since only a few
    /// of them finish.
    pub fn rate(&self, url: &str, size: usize) -> Result<f64> {
        let mut wrk = Command::new(self.wrk);
        wrk.args([
            "-t1",
            &format!("-c{}", self.connections),
            &format!("-d{}s", self.seconds),
            "--timeout=60s",
        ]);
        wrk.args([
            "-H",
            &format!("Authorization: Bearer {}", self.token),
            "-H",
            "Accept-Encoding: gzip",
            url,
        ]);
        let report = String::from_utf8(wrk.output().context("cannot run wrk")?.stdout)?;
        ensure!(
            !report.contains("Non-2xx") && !report.contains("Socket errors"),
            "errors under load:\n{report}"
        );
        rate(&report, size).with_context(|| format!("cannot read wrk's report:\n{report}"))
    }
}

fn rate(report: &str, size: usize) -> Option<f64> {
    let value = |label| report.lines().find_map(|line| Some(line.strip_prefix(label)?.trim()));
    if size < 1 << 20 {
        // Headers would count for too much.
        return value("Requests/sec:")?.parse().ok();
    }
    let transfer = value("Transfer/sec:")?;
    let (amount, unit) = transfer.split_at(transfer.find(char::is_alphabetic)?);
    let power = ["B", "KB", "MB", "GB", "TB"].iter().position(|known| *known == unit)?;
    Some(amount.parse::<f64>().ok()? * 1024_f64.powi(power as i32) / size as f64)
}

#[cfg(test)]
mod tests {
    #[test]
    fn large_replies_are_counted_by_their_bytes() {
        let report = "  2 requests in 5.00s\nRequests/sec:      0.40\nTransfer/sec:      1.50GB\n";
        assert_eq!(super::rate(report, 1 << 30), Some(1.5));
        assert_eq!(super::rate(report, 1000), Some(0.4));
    }
}
