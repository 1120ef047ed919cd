#!/bin/sh
# A Slurm prolog. It keeps a job off a node that Heeler has found unfit, in the moment before the cordon.
# If Heeler does not answer within a second, or answers with an error, the job starts.

# Slurm gives a prolog no environment of your own, so set these here.
url=http://127.0.0.1:8470
token_file=/etc/heeler/prolog.token # a collector's token, where the service has tokens

PATH=/usr/local/bin:/usr/bin:/bin

# The token goes to curl on standard input, so that no user sees it in the list of processes.
header() {
    [ ! -r "$token_file" ] || printf 'Authorization: Bearer %s\n' "$(cat "$token_file")"
}

answer=$(header | curl --silent --fail --max-time 1 --noproxy '*' --header @- \
    "$url/v1/nodes/$SLURMD_NODENAME/health") || exit 0

case $answer in
'{"refuse":true,'*)
    printf 'Heeler refuses %s: %s\n' "$SLURMD_NODENAME" "$answer" >&2
    exit 1
    ;;
esac
