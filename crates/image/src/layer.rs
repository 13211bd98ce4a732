//! A layer as a blocking stream. A task downloads and hashes, a thread inflates, and the caller reads,
//! all at once, with a few small buffers between them.

use std::io::{self, BufRead, Read};

use bytes::{Buf, Bytes};
use tokio::sync::mpsc::{Receiver, Sender, channel};

use crate::{
    blob::Download,
    error::{Cause, Error},
    manifest::Descriptor,
    reference::ImageRef,
    registry::Registries,
};

const DOWNLOADED_CHUNKS: usize = 4;
const INFLATED_CHUNKS: usize = 4;
const INFLATED_CHUNK_BYTES: usize = 256 << 10;

/// Bytes, an empty chunk for a verified end, or the failure.
type Message = Result<Bytes, Error>;

/// The uncompressed bytes of a layer.
///
/// Trust nothing that it gave until it has reported the end of the stream: only then have the digest and
/// the size been checked. [`walk`](crate::walk) reads that far. A failure is an [`Error`] inside the
/// `io::Error`, and every later read repeats it.
pub struct LayerReader {
    messages: Receiver<Message>,
    chunk: Bytes,
    end: Option<Result<(), Error>>,
}

impl LayerReader {
    pub(crate) fn open(registries: Registries, image: ImageRef, layer: Descriptor) -> Self {
        let (downloaded, stored) = Self::pipe(DOWNLOADED_CHUNKS);
        let (inflated, reader) = Self::pipe(INFLATED_CHUNKS);
        let (name, digest, watched) = (image.clone(), layer.digest.clone(), inflated.clone());
        tokio::spawn(async move {
            tokio::select! {
                outcome = download(&registries, &image, &layer, &downloaded) => {
                    let end = outcome.map(|()| Bytes::new()).map_err(|cause| Error::new(&image, cause));
                    let _ = downloaded.send(end).await;
                }
                () = watched.closed() => {}
            }
        });
        tokio::task::spawn_blocking(move || {
            let mut stored = stored;
            let inflation = inflate(&mut stored, &inflated);
            // Wrong bytes usually upset the decoder first, but the digest is the better explanation.
            let _ = io::copy(&mut stored, &mut io::sink());
            let end = match (stored.end, inflation) {
                (None, _) => return,
                (Some(Err(error)), _) => Err(error),
                (Some(Ok(())), Ok(())) => Ok(Bytes::new()),
                (Some(Ok(())), Err(error)) => {
                    Err(Error::new(&name, Cause::Malformed(format!("layer {digest} is corrupt: {error}"))))
                }
            };
            let _ = inflated.blocking_send(end);
        });
        reader
    }

    fn pipe(capacity: usize) -> (Sender<Message>, Self) {
        let (sender, messages) = channel(capacity);
        (sender, Self { messages, chunk: Bytes::new(), end: None })
    }
}

impl BufRead for LayerReader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.chunk.is_empty() && self.end.is_none() {
            match self.messages.blocking_recv() {
                Some(Ok(chunk)) if chunk.is_empty() => self.end = Some(Ok(())),
                Some(Ok(chunk)) => self.chunk = chunk,
                Some(Err(error)) => self.end = Some(Err(error)),
                None => return Err(io::Error::other("the download was cancelled")),
            }
        }
        match &self.end {
            Some(Err(error)) => Err(io::Error::other(error.clone())),
            _ => Ok(&self.chunk),
        }
    }

    fn consume(&mut self, amount: usize) {
        self.chunk.advance(amount);
    }
}

impl Read for LayerReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

async fn download(
    registries: &Registries,
    image: &ImageRef,
    layer: &Descriptor,
    output: &Sender<Message>,
) -> Result<(), Cause> {
    let mut download = Download::start(registries, image, layer).await?;
    while let Some(chunk) = download.chunk().await? {
        if output.send(Ok(chunk)).await.is_err() {
            return Err(Cause::Transport("the download was cancelled".into()));
        }
    }
    Ok(())
}

fn inflate(stored: &mut LayerReader, output: &Sender<Message>) -> io::Result<()> {
    let mut plain = decompress(stored)?;
    loop {
        let mut chunk = vec![0; INFLATED_CHUNK_BYTES];
        let mut filled = 0;
        while filled < chunk.len() {
            match plain.read(&mut chunk[filled..])? {
                0 => break,
                count => filled += count,
            }
        }
        if filled == 0 {
            return Ok(());
        }
        chunk.truncate(filled);
        output.blocking_send(Ok(chunk.into())).map_err(|_| io::ErrorKind::BrokenPipe)?;
    }
}

/// Undoes gzip or zstd, and passes anything else through.
///
/// Like container runtimes, this goes by the first bytes, because media types in the wild are often wrong.
pub fn decompress<'a>(mut stored: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut magic = Vec::with_capacity(4);
    stored.by_ref().take(4).read_to_end(&mut magic)?;
    let whole = Read::chain(io::Cursor::new(magic.clone()), stored);
    Ok(match magic[..] {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(whole)),
        // The second pattern is a skippable frame.
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
            Box::new(zstd::Decoder::with_buffer(whole)?)
        }
        _ => Box::new(whole),
    })
}
