#!/bin/sh
# Prints 1 + 2 + ... + N.
sum_to() {
    total=0 i=1
    while [ "$i" -lt "$1" ]; do
        total=$((total + i)) i=$((i + 1))
    done
    echo "$total"
}
