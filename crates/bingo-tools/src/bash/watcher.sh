# shellcheck shell=sh
# Reads session ids until its input ends, and then kills the last one's processes.
# An empty line says that there is nothing to kill.
trap '' HUP INT QUIT TERM
while read -r line; do session=$line; done
[ -n "$session" ] || exit
kill -9 "-$session"

# A process may make a new group while the others are killed, so look until none is found.
killed=' '
before=
while [ "$killed" != "$before" ]; do
    before=$killed
    for file in /proc/[0-9]*/stat; do
        # The program's name may hold any character. After it come state, parent, group and session.
        fields=
        while read -r line; do fields=${line##*) }; done <"$file"
        # shellcheck disable=SC2086 # The fields are to be split.
        set -- $fields
        [ "$4" = "$session" ] || continue
        kill -9 "-$3"
        case $killed in *" $3 "*) ;; *) killed="$killed$3 " ;; esac
    done
done
