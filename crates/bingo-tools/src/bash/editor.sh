# shellcheck shell=sh
# git's editor, where $0 is `core.editor` or `sequence.editor`. It starts only an editor that the
# command itself chose, with `git -c` or a variable, and never the one in a config file.
editor=$(git config --show-scope "$0" | sed -n 's/^command.//p')
if [ "$0" = sequence.editor ]; then
    editor=${editor:-$GIT_EDITOR}
fi
editor=${editor:-${VISUAL:-$EDITOR}}
case $editor in
'' | /no-editor*)
    echo 'No editor can open here. Give the message with -m or -F, or keep it with --no-edit' \
        'or GIT_EDITOR=true. For rebase -i, set GIT_SEQUENCE_EDITOR to a command such as sed -i.' >&2
    exit 1
    ;;
esac
eval "$editor" '"$@"'
