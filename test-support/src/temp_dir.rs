//! A place for a test's files and sockets.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::{env, fs, io, process};

/// A new directory, which is removed with its content when dropped.
#[derive(Debug)]
pub struct TempDir(PathBuf);

impl TempDir {
    /// Makes one. Its path is short, since that of a Unix socket must be.
    #[expect(clippy::new_without_default, reason = "it changes the file system")]
    pub fn new() -> Self {
        loop {
            let path = env::temp_dir().join(format!("nioxide-{}-{}", process::id(), next_number()));
            match fs::create_dir(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                created => return created.map(|()| Self(path)).unwrap(),
            }
        }
    }

    /// The directory itself.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// A path in it that no earlier call has returned.
    pub fn unused_path(&self) -> PathBuf {
        self.0.join(next_number().to_string())
    }
}

impl Drop for TempDir {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.0);
    }
}

fn next_number() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
