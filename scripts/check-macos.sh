#!/usr/bin/env bash
# Type-checks every target of the crate for Apple silicon, from Linux. Nothing is linked or run.
# Needs micromamba, and keeps a compiler and its output under target/macos. Arguments go to `cargo check`.
set -euo pipefail
cd "$(dirname "$0")/.."

target=aarch64-apple-darwin
# A standard library must match its compiler exactly, and conda-forge has none for this target at 1.95.
version=1.96.0
folder="$PWD/target/macos"
toolchain="$folder/rust-$version"

if [ ! -d "$toolchain/lib/rustlib/$target" ]; then
    if ! command -v micromamba >/dev/null; then
        echo "check-macos: micromamba is needed to install Rust $version for $target" >&2
        exit 1
    fi
    # Without dependencies, which are a C toolchain: the system's own links the build scripts.
    micromamba create --yes --quiet --root-prefix "$folder/mamba" --prefix "$toolchain" \
        --override-channels --channel conda-forge --no-deps \
        "rust=$version" "rust-std-x86_64-unknown-linux-gnu=$version" "rust-std-$target=$version"
fi

# Build scripts compile C for the target, which takes Apple's SDK. A type check never reads the objects, so empty ones do.
cat >"$folder/empty-cc" <<'END'
#!/bin/sh
while [ $# -gt 0 ]; do
    case "$1" in
        -o) : >"$2" ;;
        # The cc crate takes a compiler that accepts this for Microsoft's.
        "-?") exit 1 ;;
    esac
    shift
done
END
chmod +x "$folder/empty-cc"

export CC_aarch64_apple_darwin="$folder/empty-cc" CXX_aarch64_apple_darwin="$folder/empty-cc" AR_aarch64_apple_darwin=ar
# With these set, the cc crate does not ask xcrun for them.
export SDKROOT="$folder" MACOSX_DEPLOYMENT_TARGET=11.0
export RUSTC="$toolchain/bin/rustc"
"$toolchain/bin/cargo" check --locked --target "$target" --target-dir "$folder/build" \
    --config 'profile.dev.package."*".opt-level=0' --all-targets "$@"
