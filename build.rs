//! Lays out the Linux release program so that starting it touches few pages. docs/performance.md has the method.

use std::env;
use std::error::Error;
use std::fmt::Write;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

const FUNCTION_LIST: &str = "scripts/start-functions.txt";
const FIRST_GLIBC_WITH_PACKED_RELOCATIONS: [u32; 2] = [2, 36];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={FUNCTION_LIST}");
    let target = env::var("TARGET")?;
    if env::var("PROFILE")? != "release" || target != "x86_64-unknown-linux-gnu" || has_custom_linker() {
        return Ok(());
    }
    let script = PathBuf::from(env::var("OUT_DIR")?).join("start.ld");
    fs::write(&script, linker_script(&fs::read_to_string(FUNCTION_LIST)?)?)?;
    println!("cargo::rustc-link-arg-bins=-T{}", script.display());

    let is_for_this_machine = target == env::var("HOST")?;
    if is_for_this_machine && glibc_version() >= Some(FIRST_GLIBC_WITH_PACKED_RELOCATIONS) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    // One shared library less to load. It unwinds panics either way.
    if let Some(unwinder) = static_unwinder().filter(|_| is_for_this_machine) {
        println!("cargo::rustc-link-arg-bins=-Wl,--whole-archive,{},--no-whole-archive", unwinder.display());
    }
    Ok(())
}

/// Some linkers, such as mold and gold, cannot read the script.
fn has_custom_linker() -> bool {
    let flags = env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    env::var_os("RUSTC_LINKER").is_some() || flags.contains("link")
}

fn linker_script(functions: &str) -> Result<String, std::fmt::Error> {
    let mut script = String::from("SECTIONS { .text.start : {\n");
    for function in functions.lines() {
        writeln!(script, "*(.text.{function} .text.unlikely.{function})")?;
    }
    script.push_str("} } INSERT BEFORE .text;\n");
    Ok(script)
}

fn glibc_version() -> Option<[u32; 2]> {
    let output = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    let mut numbers = text.trim().strip_prefix("glibc ")?.split('.');
    Some([numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?])
}

fn static_unwinder() -> Option<PathBuf> {
    let output = Command::new("cc").arg("-print-file-name=libgcc_eh.a").output().ok()?;
    let path = PathBuf::from(String::from_utf8(output.stdout).ok()?.trim());
    (path.is_absolute() && path.is_file()).then_some(path)
}
