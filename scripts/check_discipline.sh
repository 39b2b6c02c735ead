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

# The crates of ours that one may use. Only `bingo` sees them all.
allowed_for() {
    case $1 in
    bingo-surface-* | bingo-plugins | bingo-join) echo "bingo-sdk and bingo-client" ;;
    bingo-tools) echo "bingo-sdk and bingo-sandbox" ;;
    *) echo "bingo-sdk" ;;
    esac
}

check_dependencies() {
    local crate=$1 allowed reached other
    allowed=$(allowed_for "$crate")
    reached=$(crates --package "$crate") || exit 2
    while read -r other _; do
        if [[ " $crate $allowed " != *" $other "* ]] && grep -q "^$other " <<<"$reached"; then
            echo "$crate depends on $other: of our crates, it may depend on $allowed alone"
        fi
    done <<<"$members"
}

# A file's code, without its comments and its unit tests.
code_of() {
    case $1 in
    */tests.rs | */tests/* | */fuzz.rs | */testing.rs | */testing/*) ;;
    *) sed -E '/^mod tests \{/,$d; s|^[[:space:]]*//.*||' "$1" ;;
    esac
}

# A call's label and preview say all that a surface needs. Words such as "read" have other uses, so
# this looks for one that is compared, or is a pattern.
check_tool_names() {
    local file line
    local name='"(read|write|edit|glob|grep|bash|job|fetch|ask|agent|room|skill|tasks)"'
    local tested="[=!]= *$name|$name *(=>|[=!]=|\|)|^ *\($name,.*=>|matches!\(.*$name"
    rust_files "$1/src" | while read -r file; do
        code_of "$file" | { grep -En "$tested" || true; } | while IFS=: read -r line _; do
            echo "${file#"$root"/}:$line knows a built-in tool by name: use the call's label"
        done
    done
}

# Prints "A B" for each use of the top-level module B in the module A.
module_uses() {
    local file module used
    rust_files "$1" | while read -r file; do
        module=${file#"$1"/}
        module=${module%%[/.]*}
        code_of "$file" | tr '\n' ' ' | { grep -Eo 'crate::(\{[^;]*\}|[a-z_]+)' || true; } |
            tr -cs 'a-zA-Z_' '\n' | while read -r used; do
            if [[ -f $1/$used.rs || -d $1/$used ]] && [[ $module != lib && -n $used ]]; then
                echo "$module $used"
            fi
        done
    done
}

check_module_order() {
    local circle
    if ! circle=$(module_uses "$2/src" | sort -u | tsort 2>&1 >/dev/null); then
        circle=$(sed -En 's/^tsort: ([a-z_]+)$/\1/p' <<<"$circle" | sort -u | xargs)
        echo "$1 has modules that import each other in a circle: $circle"
    fi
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
        folder=${folder:1:${#folder}-2}
        [[ $crate == bingo ]] || check_dependencies "$crate"
        # The sdk is one vocabulary, whose types name each other.
        [[ $crate == bingo-sdk ]] || check_module_order "$crate" "$folder"
        [[ $crate != bingo-surface-* ]] || check_event_types "$folder"
        [[ $crate != bingo-surface-* ]] || check_tool_names "$folder"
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
