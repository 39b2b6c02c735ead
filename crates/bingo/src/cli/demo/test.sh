#!/bin/sh
. ./sum.sh

got=$(sum_to 4)
if [ "$got" != 10 ]; then
    echo "FAIL: sum_to 4 gave $got, not 10"
    exit 1
fi
echo "PASS: sum_to 4 gave 10"
