#!/usr/bin/env bash
# Installs the last commit as users do, outside the checkout, and runs each bingo with an empty home.
#
#   scripts/check_install.sh [git] [crates]
#
# `git` installs from the repository's URL, and `crates` from what package.sh makes. With
# neither it does both. The builds are unoptimised, in CARGO_TARGET_DIR or else a temporary folder.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
commit=$(git -C "$root" rev-parse HEAD)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

CARGO_TARGET_DIR=$(mkdir -p "${CARGO_TARGET_DIR:=$work/target}" && cd "$CARGO_TARGET_DIR" && pwd)
# The second setting is the workspace's, so that both ways share their dependencies' builds.
export CARGO_TARGET_DIR CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0
cd "$work"

from_git() {
    cargo install --debug --locked --root "$work/git" --git "file://$root" --rev "$commit" bingo
}

from_crates() (
    "$root/scripts/package.sh" made
    mkdir unpacked .cargo
    for crate in made/*.crate; do tar -xmzf "$crate" -C unpacked; done

    # The unpacked crates stand in for the registry's.
    echo '[patch.crates-io]' >.cargo/config.toml
    for folder in "$work"/unpacked/*; do
        for file in LICENSE-APACHE LICENSE-MIT README.md; do
            [[ -s $folder/$file ]] || fail "${folder##*/} lacks $file"
        done
        name=${folder##*/}
        name=${name%%-[0-9]*}
        if [[ $name == bingo ]]; then
            main=$folder
        else
            echo "$name = { path = '$folder' }" >>.cargo/config.toml
        fi
    done
    cd "$main"
    grep -q '^lto = "fat"' Cargo.toml || fail 'the package lacks the release profile'
    # Points the lock file at them, and keeps every other version in it.
    cargo update --workspace
    cargo install --debug --locked --root "$work/crates" --path .
)

try() (
    mkdir "$1"/{home,project,tmp}
    cd "$1/project"
    bingo=(env -i PATH=/usr/bin:/bin "HOME=$1/home" "TMPDIR=$1/tmp" "$1/bin/bingo")
    "${bingo[@]}" demo >/dev/null
    cat >../script.json <<'JSON'
[{"tools": [{"name": "bash", "input": {"command": "echo made > proof; touch ../escaped"}}]}, {"text": "It works."}]
JSON
    answer=$("${bingo[@]}" --print --model script/../script.json --permission-mode auto go)
    [[ $answer == 'It works.' && $(<proof) == made ]] || fail "the scripted run went wrong: $answer"
    [[ ! -e ../escaped ]] || fail 'a command wrote outside the sandbox'
    [[ $("${bingo[@]}" log) == *'It works.'* ]] || fail 'the session was not stored'

    exec 3< <(exec "${bingo[@]}" web --listen 0)
    server=$!
    trap 'kill "$server"' EXIT
    read -r link <&3
    get=(curl --silent --fail --noproxy '*' --cookie ../cookies --cookie-jar ../cookies)
    next=$("${get[@]}" --write-out '%{redirect_url}' "$link")
    page=$("${get[@]}" --header "X-Bingo-Key: ${next#*key=}" "$next")
    [[ $page == *'It works.'* ]] || fail 'the web page does not show the session'
)

fail() {
    echo "check_install.sh: $1" >&2
    exit 1
}

(($#)) || set -- git crates
for way; do
    case $way in
    git) from_git ;;
    crates) from_crates ;;
    *) fail "unknown way $way; give git or crates" ;;
    esac
    try "$work/$way"
    echo "bingo installs from $way, and runs"
done
