#!/bin/sh
has_namespace() {
  temporal operator namespace describe --namespace default >/dev/null 2>&1 ||
    temporal operator namespace create --namespace default --retention 168h
}

# Runs are found by their tags through this attribute.
has_tags_attribute() {
  temporal operator search-attribute list --namespace default 2>/dev/null | grep -qw RestageTags ||
    temporal operator search-attribute create --namespace default --name RestageTags --type KeywordList
}

# The server's port opens before it can answer, and a new namespace takes some seconds to appear, so try for a minute.
for _ in $(seq 30); do
  has_namespace && has_tags_attribute && exit 0
  sleep 2
done
exit 1
