#!/usr/bin/env bash
# Makes a .crate file of each crate at the last commit: scripts/package.sh [FOLDER]
#
# Cargo leaves a workspace's profiles out of its packages, and warns of a profile in a member. So
# this packages a clone, in which bingo's manifest has the release profile too.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
out=${1:-$root/target/package}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

git clone --quiet "$root" "$work/clone"
sed -n '/^\[profile\.release\]/,$p' "$work/clone/Cargo.toml" >>"$work/clone/crates/bingo/Cargo.toml"
cargo package --quiet --manifest-path "$work/clone/Cargo.toml" --target-dir "$work" \
    --workspace --locked --no-verify --allow-dirty
mkdir -p "$out"
cp "$work"/package/*.crate "$out"
