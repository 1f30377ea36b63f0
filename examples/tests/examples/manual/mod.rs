//! Every Rust block of the manual is an excerpt of code that is compiled.

mod excerpts;
mod gateway_stages;
mod http_client;
mod names;
mod pooling;
mod reconnecting;

use std::fs;
use std::path::{Path, PathBuf};

#[test]
fn shows_only_code_that_is_compiled() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let mut sources = files_in(&root.join("examples/tutorial"));
    sources.extend(files_in(&root.join("examples/tests/examples/manual")));
    let sources: Vec<_> = sources.iter().map(|path| without_spaces(&read(path))).collect();

    let mut pages = files_in(&root.join("docs"));
    pages.retain(|path| path.extension().is_some_and(|it| it == "md"));
    pages.push(root.join("README.md"));

    let mut blocks = 0;
    for page in pages {
        for block in rust_blocks(&read(&page)) {
            let wanted = without_spaces(block);
            assert!(
                sources.iter().any(|source| source.contains(&wanted)),
                "this block of {} is in neither tutorial/ nor manual/:{block}",
                page.display()
            );
            blocks += 1;
        }
    }
    assert!(blocks > 0, "no Rust block was found");
}

fn rust_blocks(page: &str) -> impl Iterator<Item = &str> {
    page.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix("rust"))
}

fn without_spaces(code: &str) -> String {
    code.split_whitespace().collect()
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}
