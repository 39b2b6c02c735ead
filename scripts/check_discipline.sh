#!/usr/bin/env bash
# Checks the rules that keep the crates apart, and names every breach.
#
#   scripts/check_discipline.sh [WORKSPACE]
#
# Exits 0 if the rules hold, 1 if one is broken, and 2 if the workspace cannot be read.
set -euo pipefail
export LC_ALL=C

readonly MAX_LINES=500

cd "${1:-$(dirname "$0")/..}" || exit 2

# Prints "NAME vVERSION (FOLDER)" for each crate. Cargo resolves the graph, so a dependency is seen
# even if it is renamed, optional, for another target, or reached through a third crate.
crates() {
    cargo tree --quiet --color never --manifest-path Cargo.toml --prefix none \
        --edges normal --target all --all-features "$@"
}

rust_files() {
    find "$1" \( -name '.?*' -o -path "$1/target" \) -prune -o -type f -name '*.rs' -print | sort
}

# Only `bingo` sees the others. Each of them depends on `bingo-sdk` alone.
check_dependencies() {
    local crate=$1 reached other
    reached=$(crates --package "$crate") || exit 2
    while read -r other _; do
        if [[ $other != "$crate" && $other != bingo-sdk ]] && grep -q "^$other " <<<"$reached"; then
            echo "$crate depends on $other: of our crates, it may depend on bingo-sdk alone"
        fi
    done <<<"$members"
}

# A surface draws the sdk's events. One of its own would be a second vocabulary.
check_event_types() {
    local file line name
    local declaration='(struct|enum|union|trait|type)[[:space:]]+(r#)?[[:alnum:]_]*Event'
    rust_files "$1" | while read -r file; do
        sed -E 's/"([^"\\]|\\.)*"//g; s|//.*||' "$file" |
            { grep -Enow "$declaration" || true; } |
            while IFS=: read -r line name; do
                echo "${file#"$root"/}:$line declares $name: a surface uses the events of bingo-sdk"
            done
    done
}

check_lengths() {
    local file lines
    rust_files . | while read -r file; do
        lines=$(awk 'END { print NR }' "$file")
        if ((lines > MAX_LINES)); then
            echo "${file#./} has $lines lines: split a file that grows past $MAX_LINES"
        fi
    done
}

check_all() {
    local crate folder
    while read -r crate _ folder; do
        [[ $crate == bingo ]] || check_dependencies "$crate"
        [[ $crate != bingo-surface-* ]] || check_event_types "${folder:1:${#folder}-2}"
    done <<<"$members"
    check_lengths
}

root=$(pwd -P)
members=$(crates --workspace --depth 0 | grep .) || exit 2
breaches=$(check_all) || exit 2
if [[ -n $breaches ]]; then
    echo "$breaches" >&2
    exit 1
fi
echo "discipline holds in $(grep -c . <<<"$members") crates"
