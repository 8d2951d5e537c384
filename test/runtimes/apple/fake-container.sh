#!/bin/sh
# Stands in for Apple's `container`: it logs each call in $FAKE_STATE, and answers as the real one is documented to.
# Only the calls that run a program need Node, which takes far longer to start.
call=$*
case $call in "${FAKE_FAILS:-nothing}"*) ;; run* | exec*) exec "$FAKE_STATE/node" "$FAKE_STATE/programs.mjs" "$@" ;; esac

words=
for word; do
  words=$words,\"$word\"
  case $previous in --tag | --signal) value=$word ;; esac
  previous=$word
done
printf '[%s]\n' "${words#,}" >>"$FAKE_STATE/calls.jsonl"

fail() {
  echo "Error: $1" >&2
  exit 1
}

case $call in
"${FAKE_FAILS:-nothing}"*) fail "it went wrong" ;;
--version) echo "container CLI version ${FAKE_VERSION:-1.1.0} (build: release)" ;;
"system dns list") printf 'DOMAIN\n%s\n' "$FAKE_DOMAINS" ;;
"image pull"*) echo "$word" >>"$FAKE_STATE/images" ;;
build*) echo "$value" >>"$FAKE_STATE/images" ;;
kill*) kill -s "$value" "$(command -p cat "$FAKE_STATE/pid")" ;;
"list --quiet") [ ! -e "$FAKE_STATE/pid" ] || echo harness-r1 ;;
"image inspect"*)
  command -p grep -qsxF -- "$word" "$FAKE_STATE/images" || fail "not found"
  printf '[{"configuration":{"descriptor":{"digest":"sha256:%s"}}}]\n' "$(printf %064d 0 | command -p tr 0 a)"
  ;;
esac
