#!/bin/sh
# The server's port opens before it can answer, so try for a minute.
for _ in $(seq 30); do
  temporal operator namespace describe --namespace default >/dev/null 2>&1 && exit 0
  temporal operator namespace create --namespace default --retention 168h && exit 0
  sleep 2
done
exit 1
