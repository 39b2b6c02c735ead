#!/usr/bin/env bash
# Builds the release archive for this machine, with its checksum, and prints its path.
#
#   scripts/release.sh [--binary FILE] [--out FOLDER]
#
# --binary packs a bingo that was built for this machine, and builds none.
# --out is target/dist unless given.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
binary=''
out=$root/target/dist

fail() {
    echo "release.sh: $1" >&2
    exit 2
}

while (($#)); do
    case $1 in
    --binary) binary=${2:-} ;;
    --out) out=${2:-} ;;
    *) fail "unknown argument $1; give --binary FILE or --out FOLDER" ;;
    esac
    [[ -n ${2:-} ]] || fail "$1 needs a value"
    shift 2
done

if [[ -z $binary ]]; then
    (cd "$root" && cargo build --release --locked --package bingo --target-dir target)
    binary=$root/target/release/bingo
fi
[[ -f $binary && -x $binary ]] || fail "$binary is not a program"

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
umask 022

install -m 755 "$binary" "$stage/bingo"
version=$("$stage/bingo" --version)
[[ $version == 'bingo '* ]] || fail "$binary is not bingo"
name=bingo-${version#bingo }-$(rustc --print host-tuple)

# The layout is that of a prefix such as ~/.local, so to unpack is to install.
top=$stage/$name
share=$top/share
mkdir -p "$top/bin" "$share"/{bash-completion/completions,doc/bingo} \
    "$share"/{fish/vendor_completions.d,zsh/site-functions}
mv "$stage/bingo" "$top/bin"
"$top/bin/bingo" completions bash >"$share/bash-completion/completions/bingo"
"$top/bin/bingo" completions fish >"$share/fish/vendor_completions.d/bingo.fish"
"$top/bin/bingo" completions zsh >"$share/zsh/site-functions/_bingo"
"$top/bin/bingo" man "$share/man/man1"
cp -R "$root"/{*.md,LICENSE-*,docs} "$share/doc/bingo"
cp "$root/crates/bingo-providers/catalog/LICENSE" "$share/doc/bingo/LICENSE-models.dev"

mkdir -p "$out"
cd "$out"
# Without COPYFILE_DISABLE, the tar of macOS adds a ._ file for each file with attributes.
COPYFILE_DISABLE=1 tar --owner=0 --group=0 --numeric-owner -czf "$name.tar.gz" -C "$stage" "$name"
if command -v sha256sum >/dev/null; then checksum=(sha256sum); else checksum=(shasum -a 256); fi
"${checksum[@]}" "$name.tar.gz" >"$name.tar.gz.sha256"
echo "$PWD/$name.tar.gz"
