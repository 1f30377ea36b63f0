//! Selects loom's primitives for this package alone, so that the models need no `RUSTFLAGS`.

fn main() {
    println!("cargo::rustc-cfg=nioxide_loom");
    println!("cargo::rerun-if-changed=build.rs");
}
