//! Serves the files under a directory. A request is a line with a relative path, and its reply is
//! `OK LENGTH` and the file, or `ERR not found`.
//!
//! ```text
//! cargo run --release --example file_server -- 127.0.0.1:7000 --root docs
//! echo concurrency.md | nc -N 127.0.0.1 7000
//! ```

use std::fs::File;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use nioxide_bootstrap::executor::{DefaultEventExecutor, DefaultEventExecutorGroup, GroupHandle};
use nioxide_bootstrap::prelude::*;
use nioxide_examples::{ServerArgs, parse_args};
use nioxide_handlers::LineCodec;

/// The threads that open files, which may block.
type Disk = GroupHandle<DefaultEventExecutor>;

/// Serves the files under a directory.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    server: ServerArgs,
    /// The directory to serve
    #[arg(long, value_name = "DIR", value_parser = directory)]
    root: PathBuf,
}

fn directory(text: &str) -> io::Result<PathBuf> {
    let path = Path::new(text).canonicalize()?;
    if path.is_dir() { Ok(path) } else { Err(io::ErrorKind::NotADirectory.into()) }
}

/// The regular file that `name` leads to, with its length, unless that is outside `root`.
fn open(root: &Path, name: &[u8]) -> Option<(File, u64)> {
    let name = Path::new(str::from_utf8(name).ok()?);
    // Even a path that leaves and comes back would tell the client what exists out there.
    if !name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        return None;
    }
    // A link may lead outside, and opening a pipe would wait for its writer.
    let path = root.join(name).canonicalize().ok()?;
    let file = (path.starts_with(root) && path.is_file()).then(|| File::open(path).ok())??;
    let len = file.metadata().ok()?.len();
    Some((file, len))
}

fn serve_files(pipeline: Pipeline, root: Arc<Path>, disk: Disk) -> Pipeline<Infallible> {
    pipeline.decoder(LineCodec::new()).on_read(move |ctx, name| {
        let root = Arc::clone(&root);
        let open_file = move || open(&root, &name);
        ctx.offload(&disk, open_file, |_, ctx, opened| {
            let Some((file, len)) = opened? else { return ctx.write_and_flush("ERR not found\n") };
            ctx.write(format!("OK {len}\n"))?;
            ctx.write_file(file, ..len)?;
            ctx.flush();
            Ok(())
        })
    })
}

fn main() -> ExitCode {
    let Args { server, root } = parse_args();
    let root: Arc<Path> = root.into();
    server.serve(|bootstrap| {
        let disk = DefaultEventExecutorGroup::new(4)?.detach();
        Ok(bootstrap.child_handler(move |it| serve_files(it, root.clone(), disk.clone())))
    })
}
