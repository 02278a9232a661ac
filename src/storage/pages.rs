//! Byte buffers that live in memory while a budget lasts, and in a temporary file after that.

use std::fs::File;
use std::sync::Arc;

use parking_lot::Mutex;

use super::extent::{Extent, ReadAt};
use crate::error::{About, ErrorKind, Result};

/// The bytes in a page.
pub const PAGE: usize = 64 << 10;

/// Allocates pages, in memory and then in a spill file. The file has no name, so not even a kill
/// leaves it behind.
pub struct Pager {
    memory_left: Mutex<usize>,
    disk: Mutex<SpillFile>,
}

#[derive(Default)]
struct SpillFile {
    file: Option<Arc<File>>,
    slots: u64,
    free: Vec<u64>,
}

enum Page {
    Memory(Box<[u8]>),
    Disk { slot: u64 },
}

impl Pager {
    pub fn new(memory_bytes: usize) -> Arc<Self> {
        Arc::new(Self { memory_left: Mutex::new(memory_bytes), disk: Mutex::default() })
    }

    pub fn writer(self: &Arc<Self>) -> PageWriter {
        PageWriter {
            pages: Pages { pager: Arc::clone(self), pages: Vec::new(), len: 0 },
            open: Vec::new(),
        }
    }

    pub fn store(self: &Arc<Self>, bytes: &[u8]) -> Result<Arc<Pages>> {
        let mut writer = self.writer();
        writer.write(bytes)?;
        writer.finish()
    }

    fn page(&self, bytes: &[u8]) -> Result<Page> {
        let mut memory_left = self.memory_left.lock();
        if let Some(left) = memory_left.checked_sub(bytes.len()) {
            *memory_left = left;
            drop(memory_left);
            return Ok(Page::Memory(bytes.into()));
        }
        drop(memory_left);
        let slot = self.disk.lock().take_slot();
        self.on_disk(|file| write_all_at(file, bytes, slot * PAGE as u64))?;
        Ok(Page::Disk { slot })
    }

    /// Runs `access` on the spill file. No lock is held meanwhile, since all threads may need it at once.
    fn on_disk<T>(&self, access: impl FnOnce(&File) -> Result<T>) -> Result<T> {
        let file = self.disk.lock().file();
        file.and_then(|file| access(&file))
            .about(format_args!(
                "the cache in {} (TMPDIR moves it)",
                std::env::temp_dir().display()
            ))
            .map_err(|error| error.with_kind(ErrorKind::Io))
    }
}

impl SpillFile {
    fn take_slot(&mut self) -> u64 {
        self.free.pop().unwrap_or_else(|| {
            self.slots += 1;
            self.slots - 1
        })
    }

    fn file(&mut self) -> Result<Arc<File>> {
        Ok(Arc::clone(match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?.into()),
        }))
    }
}

fn write_all_at(file: &File, mut bytes: &[u8], mut offset: u64) -> Result<()> {
    while !bytes.is_empty() {
        #[cfg(unix)]
        let written = std::os::unix::fs::FileExt::write_at(file, bytes, offset)?;
        #[cfg(windows)]
        let written = std::os::windows::fs::FileExt::seek_write(file, bytes, offset)?;
        (bytes, offset) = (&bytes[written..], offset + written as u64);
    }
    Ok(())
}

/// Immutable bytes in the pages of a [`Pager`], which gets them back when this is dropped.
pub struct Pages {
    pager: Arc<Pager>,
    pages: Vec<Page>,
    len: u64,
}

impl Pages {
    pub fn len(&self) -> u64 {
        self.len
    }

    /// A reader of all the bytes.
    pub fn extent(self: &Arc<Self>) -> Extent {
        Extent::new(Arc::clone(self) as _, 0, self.len)
    }

    /// What this costs its cache. A page on disk takes a whole slot, however little it holds.
    pub fn weight(&self) -> u64 {
        self.len.max(1).next_multiple_of(PAGE as u64)
    }
}

impl ReadAt for Pages {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        let within = (offset % PAGE as u64) as usize;
        let len =
            self.len.saturating_sub(offset).min(buffer.len().min(PAGE - within) as u64) as usize;
        match self.pages.get((offset / PAGE as u64) as usize).filter(|_| len > 0) {
            Some(Page::Memory(bytes)) => {
                buffer[..len].copy_from_slice(&bytes[within..within + len])
            }
            Some(&Page::Disk { slot }) => {
                let offset = slot * PAGE as u64 + within as u64;
                return self.pager.on_disk(|file| file.read_at(offset, &mut buffer[..len]));
            }
            None => {}
        }
        Ok(len)
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        for page in &self.pages {
            match page {
                Page::Memory(bytes) => *self.pager.memory_left.lock() += bytes.len(),
                Page::Disk { slot } => self.pager.disk.lock().free.push(*slot),
            }
        }
    }
}

/// Collects bytes into [`Pages`].
pub struct PageWriter {
    pages: Pages,
    open: Vec<u8>,
}

impl PageWriter {
    pub fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let (taken, rest) = bytes.split_at(bytes.len().min(PAGE - self.open.len()));
            self.open.extend_from_slice(taken);
            bytes = rest;
            if self.open.len() == PAGE {
                self.close_page()?;
            }
        }
        Ok(())
    }

    /// These bytes, which must fill whole pages, and then those of `next`. None is copied.
    pub fn followed_by(mut self, mut next: Self) -> Self {
        assert!(self.open.is_empty(), "a page is half full");
        self.pages.pages.append(&mut next.pages.pages);
        self.pages.len += next.pages.len;
        Self { open: next.open, ..self }
    }

    pub fn finish(mut self) -> Result<Arc<Pages>> {
        if !self.open.is_empty() {
            self.close_page()?;
        }
        Ok(Arc::new(self.pages))
    }

    fn close_page(&mut self) -> Result<()> {
        self.pages.pages.push(self.pages.pager.page(&self.open)?);
        self.pages.len += self.open.len() as u64;
        self.open.clear();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_past_the_budget_go_to_disk_and_their_room_is_reused() {
        let bytes: Vec<u8> = (0..PAGE * 7 / 2).map(|n| (n % 251) as u8).collect();
        let pager = Pager::new(PAGE);
        for _ in 0..3 {
            let pages = pager.store(&bytes).unwrap();
            assert_eq!(*pager.memory_left.lock(), 0);
            assert_eq!(Extent::new(pages, 5, bytes.len() as u64 - 5).to_vec().unwrap(), bytes[5..]);
        }
        assert_eq!((*pager.memory_left.lock(), pager.disk.lock().slots), (PAGE, 3));
    }
}
