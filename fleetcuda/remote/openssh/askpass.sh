#!/bin/sh
# ssh runs this for a passphrase or a second factor. fleetcuda reads the question from ssh's
# standard error, puts one question at a time to the user, and answers through a named pipe.
printf '\n%s %s %s\n' "$FLEETCUDA_MARKER" "${SSH_ASKPASS_PROMPT:-secret}" "$(printf '%s' "$1" | tr '\r\n' '  ')" >&2
[ "${SSH_ASKPASS_PROMPT-}" != none ] || exit 0
IFS= read -r answer <"$FLEETCUDA_ANSWERS" && printf '%s\n' "$answer"
