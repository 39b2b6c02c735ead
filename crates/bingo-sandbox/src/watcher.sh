# shellcheck shell=sh
# Reads lines of session ids until its input ends, and then kills the last line's processes.
# An empty line says that there is nothing to kill.
trap '' HUP INT QUIT TERM
while read -r line; do sessions=$line; done
[ -n "$sessions" ] || exit
kill -9 "-${sessions%% *}"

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
        case " $sessions " in *" $4 "*) ;; *) continue ;; esac
        kill -9 "-$3"
        case $killed in *" $3 "*) ;; *) killed="$killed$3 " ;; esac
    done
done
