//! Renders for another container, over a Unix socket.
//!
//! A connection carries one run. Each way goes a line of JSON and then bytes: the request and the chart, and the
//! verdict and the output.

use std::io;
use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};

use crate::{Error, Limits, Request, process};

/// Helm itself opens no chart of more than 100 MiB.
const REQUEST_BYTES: u64 = 128 << 20;
/// For the verdict, beside the output.
const VERDICT_BYTES: u64 = 64 << 10;
/// For the transfer, beside the run.
const TRANSFER_TIME: Duration = Duration::from_secs(10);

/// Answers for good, unless the socket can't be made. The one that an earlier process has left is replaced.
pub async fn serve(path: &Path) -> io::Result<()> {
    drop(tokio::fs::remove_file(path).await);
    let listener = UnixListener::bind(path)?;
    loop {
        tokio::spawn(answer(listener.accept().await?.0));
    }
}

async fn answer(mut stream: UnixStream) -> io::Result<()> {
    let ((request, limits), chart) = receive::<(Request, Limits)>(&mut stream, REQUEST_BYTES).await?;
    match async { process::run(&process::find()?, &chart, &request, limits).await }.await {
        Ok(output) => send(&mut stream, &None::<Error>, &output).await,
        Err(error) => send(&mut stream, &Some(error), &[]).await,
    }
}

pub(crate) async fn ask(
    path: &Path,
    chart: &[u8],
    request: &Request,
    limits: Limits,
) -> Result<Vec<u8>, Error> {
    let exchange = async {
        let mut stream = UnixStream::connect(path).await?;
        send(&mut stream, &(request, limits), chart).await?;
        receive::<Option<Error>>(&mut stream, limits.output + VERDICT_BYTES).await
    };
    let answer = tokio::time::timeout(limits.time + TRANSFER_TIME, exchange).await.map_err(io::Error::from);
    let unreachable = |error| Error::Unreachable(format!("no answer at {}: {error}", path.display()));
    let (refusal, output) = answer.flatten().map_err(unreachable)?;
    refusal.map_or(Ok(output), Err)
}

/// The length tells a whole message from one whose sender died. Half of a chart's objects would pass for all.
async fn send(stream: &mut UnixStream, header: &impl Serialize, bytes: &[u8]) -> io::Result<()> {
    stream.write_all((serde_json::to_string(&(header, bytes.len()))? + "\n").as_bytes()).await?;
    stream.write_all(bytes).await?;
    stream.shutdown().await
}

async fn receive<T: DeserializeOwned>(stream: &mut UnixStream, limit: u64) -> io::Result<(T, Vec<u8>)> {
    let (mut reader, mut line, mut bytes) = (BufReader::new(stream.take(limit)), String::new(), Vec::new());
    reader.read_line(&mut line).await?;
    let (header, length): (T, usize) = serde_json::from_str(&line)?;
    match reader.read_to_end(&mut bytes).await? == length {
        true => Ok((header, bytes)),
        false => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn output_that_was_cut_short_is_no_output() {
        let (mut near, mut far) = UnixStream::pair().unwrap();
        far.write_all(b"[null,100]\nkind: Secret\n").await.unwrap();
        drop(far);
        let error = receive::<Option<Error>>(&mut near, 1000).await.unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::UnexpectedEof);
    }
}
