#!/bin/sh
# Runs a compiler command, after removing the file that follows -o.
previous=
for argument; do
  [ "$previous" = -o ] && rm -f -- "$argument"
  previous=$argument
done
exec "$@"
