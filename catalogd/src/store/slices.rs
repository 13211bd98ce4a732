//! Reads chosen ranges of an open file, which stays readable after it is replaced or deleted.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, Read},
    ops::Range,
    os::unix::fs::FileExt,
    sync::Arc,
};

use itertools::Itertools;
use tokio_util::sync::CancellationToken;

/// Ranges of a file, read one after the other.
#[derive(Clone, Debug)]
pub struct Slices {
    file: Arc<File>,
    ranges: VecDeque<Range<u64>>,
    alarm: Option<CancellationToken>,
}

impl Slices {
    pub fn new(file: Arc<File>, ranges: impl IntoIterator<Item = Range<u64>>) -> Self {
        let ranges = ranges.into_iter().filter(|range| !range.is_empty());
        let joined = ranges.coalesce(|a, b| if a.end == b.start { Ok(a.start..b.end) } else { Err((a, b)) });
        Self { file, ranges: joined.collect(), alarm: None }
    }

    pub fn whole(file: Arc<File>, length: u64) -> Self {
        Self::new(file, std::iter::once(0..length))
    }

    /// Cancels `alarm` if the file turns out to be unreadable or too short.
    pub(super) fn raising(self, alarm: &CancellationToken) -> Self {
        Self { alarm: Some(alarm.clone()), ..self }
    }

    pub fn length(&self) -> u64 {
        self.ranges.iter().map(|range| range.end - range.start).sum()
    }

    /// Keeps only `part` of what would be read.
    pub fn narrow(mut self, part: Range<u64>) -> Self {
        let mut start = 0;
        self.ranges.retain_mut(|range| {
            let end = start + (range.end - range.start);
            let within = |at: u64| range.start + (at.clamp(start, end) - start);
            *range = within(part.start)..within(part.end);
            start = end;
            !range.is_empty()
        });
        self
    }

    /// The memory that the list of ranges takes.
    pub fn weight(&self) -> usize {
        self.ranges.capacity() * size_of::<Range<u64>>()
    }

    /// Takes the next `size` bytes. Only a read that has to wait for the disk leaves the async thread.
    pub async fn next_chunk(mut self, size: usize) -> io::Result<(Self, Vec<u8>)> {
        let (mut chunk, mut filled) = (vec![0; size], 0);
        while let Ok(count @ 1..) = self.read_with(&mut chunk[filled..], read_if_cached) {
            filled += count;
        }
        if filled == size {
            return Ok((self, chunk));
        }
        tokio::task::spawn_blocking(move || self.read_exact(&mut chunk[filled..]).map(|()| (self, chunk)))
            .await?
    }

    fn read_with(&mut self, buffer: &mut [u8], read_at: ReadAt) -> io::Result<usize> {
        let Some(range) = self.ranges.front_mut().filter(|_| !buffer.is_empty()) else { return Ok(0) };
        let wanted = (range.end - range.start).min(buffer.len() as u64) as usize;
        let count = read_at(&self.file, &mut buffer[..wanted], range.start)?;
        if count == 0 {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "a stored file has been cut short"));
        }
        range.start += count as u64;
        if range.is_empty() {
            self.ranges.pop_front();
        }
        Ok(count)
    }
}

impl Read for Slices {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.read_with(buffer, File::read_at).inspect_err(|error| {
            if let Some(alarm) = self.alarm.as_ref().filter(|_| error.kind() != io::ErrorKind::Interrupted) {
                tracing::error!(%error, "stored content is damaged, and will be rebuilt");
                alarm.cancel();
            }
        })
    }
}

type ReadAt = fn(&File, &mut [u8], u64) -> io::Result<usize>;

#[cfg(target_os = "linux")]
fn read_if_cached(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    use rustix::io::{ReadWriteFlags, preadv2};
    Ok(preadv2(file, &mut [io::IoSliceMut::new(buffer)], offset, ReadWriteFlags::NOWAIT)?)
}

#[cfg(not(target_os = "linux"))]
fn read_if_cached(_: &File, _: &mut [u8], _: u64) -> io::Result<usize> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn digits() -> Arc<File> {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(b"0123456789").unwrap();
        Arc::new(file)
    }

    #[test]
    fn narrowing_equals_slicing_the_bytes() {
        let slices = Slices::new(digits(), [1..3, 3..4, 6..6, 7..10, 0..1]);
        let whole = "1237890";
        for [start, end] in (0..=whole.len()).array_combinations() {
            let part = slices.clone().narrow(start as u64..end as u64);
            assert_eq!(io::read_to_string(part).unwrap(), whole[start..end]);
        }
    }

    #[tokio::test]
    async fn a_short_file_fails_the_read_and_raises_the_alarm() {
        let alarm = CancellationToken::new();
        assert!(Slices::whole(digits(), 11).raising(&alarm).next_chunk(11).await.is_err());
        assert!(alarm.is_cancelled());
    }
}
