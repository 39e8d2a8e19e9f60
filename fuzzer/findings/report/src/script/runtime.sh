#!/bin/sh
# The second half of every replay.sh. The first half defines `steps`.
# shellcheck disable=SC2016,SC2086,SC2317 # jq has its own variables; options are split; `steps` calls these.

# ---- The rest is the same for every finding. ----

set -fu
export LC_ALL=C TZ=UTC0

put() { printf %s "$1"; }
printable() { tr -c '[:print:]\n' '?'; }
quit() { printf 'error: %s\n' "$2" | printable >&2; exit "$1"; }
inconclusive() { quit 2 "the replay is inconclusive: $1"; }

# Filters that escape a value for its place in a request. They accept any bytes.
escape() { # Arguments: a pattern for the characters to keep, a format for the others, the lowest byte always kept.
  od -An -v -tu1 | awk -v kept="$1" -v other="$2" -v high="${3:-256}" '{
    for (i = 1; i <= NF; i++) {
      c = sprintf("%c", $i + 0)
      if ($i >= high + 0 || ($i > 31 && $i < 127 && c ~ kept)) printf "%s", c; else printf other, $i
    }
  }'
}
percent() { escape '[-A-Za-z0-9._~*]' '%%%02X'; }
in_path() { escape "[-A-Za-z0-9._~!\$&'()*+,;=:@]" '%%%02X'; }
in_json() { escape '[^"\\\\]' '\\u%04x' 127 | sed 's/\\u0022/\\"/g; s/\\u000a/\\n/g; s/\\u005c/\\\\/g'; }
in_xml() { escape '[^<>&"]' '&#%d;' 127; }
to_hex() { od -An -v -tx1 | tr -d ' \n'; }
to_base64() { base64 | tr -d '\r\n'; }
as_json() { jq -Rsj 'if test("^(-?(0|[1-9][0-9]*)([.][0-9]+)?([eE][-+]?[0-9]+)?|true|false)$") then . else tojson end'; }

# Values that are different on each run.
random() { tr -dc "$1" < /dev/urandom 2> /dev/null | dd bs=1 count="$2" 2> /dev/null; }
moment() { jq -nj --arg offset "$1" --arg format "$2" 'now + ($offset | tonumber) | floor | strftime($format)'; }
as_recorded() { echo "note: a value is sent as it was recorded; only \`spanfuzz replay\` can refresh it" >&2; }

# jq functions that extract a value from a response. A map in which a key may repeat is a list of pairs.
jq_functions='
def pair($assign): split($assign) | [.[0], (.[1:] | join($assign))];
def pairs($separator; $assign): split($separator) | map(pair($assign));
def trimmed: sub("^\\s+"; "") | sub("\\s+$"; "");
def unhex: [scan("..") | ascii_downcase | explode | map(if . > 96 then . - 87 else . - 48 end) | .[0] * 16 + .[1]]
  | reduce .[] as $byte ([]; if $byte < 128 then . + [$byte] elif $byte < 192 then .[-1] |= . * 64 + $byte - 128
      else . + [$byte % (if $byte < 224 then 32 elif $byte < 240 then 16 else 8 end)] end) | implode;
def unpercent: gsub("(?<run>(%[0-9A-Fa-f]{2})+)"; .run | split("%") | add | unhex);
def unescape: split("+") | join(" ") // "" | unpercent;
def form: pairs("&"; "=") | map(map(unescape));
def cookies: pairs(";"; "=") | map(map(trimmed));
def segments: split("/")[1:] | map(unpercent);
def url: capture("^(?<origin>[^/?#]+://[^/?#]*|)(?<path>[^?#]*)([?](?<query>[^#]*))?(#(?<fragment>.*))?");
def unbase64: split("-") | join("+") | split("_") | join("/") | @base64d;
def jwt: split(".") | {header: (.[0] | unbase64), claims: (.[1] | unbase64), signature: .[2]};
# jq would round a long number, so where there is one, numbers are read as text.
def json: if test("[0-9]{16}") then
    [scan("\"(?:[^\"\\\\]|\\\\.)*\"|[-0-9][-+.0-9eE]*|[^-\"0-9]+") | if test("^[-0-9]") then tojson else . end] | add
  else . end | fromjson;
def xml: {"<": "", ">": .};
def entities: reduce (["lt", "<"], ["gt", ">"], ["quot", "\""], ["apos", "\u0027"], ["amp", "&"]) as [$name, $sign]
  (.; split("&\($name);") | join($sign));
def attribute($name): capture("\\s\($name)\\s*=\\s*(?<q>[\"\u0027]?)(?<it>(?<=[\"\u0027]).*?(?=\\k<q>)|[^\\s>]*)"; "i").it
  | gsub("&#(?<n>[0-9]+);"; [.n | tonumber] | implode) | gsub("&#[xX](?<n>[0-9A-Fa-f]{2});"; .n | unhex) | entities;
def html: [(match("<(input|meta)\\s[^>]*>"; "gi").string | [attribute("name"), attribute("(?:value|content)")]),
  (capture("(?<name>[-\\w]+)[\"\u0027]?\\s*[:=]\\s*[\"\u0027](?<it>[^\"\u0027]*)"; "g") | [.name, .it])];
def field($key):
  if type == "array" then .[] | select(.[0] == $key) | .[1]
  elif has("<") | not then .[if has($key) then $key else $key | gsub("_(?<c>[a-z])"; .c | ascii_upcase) end]
  elif $key == "#text" then .
  elif $key[:1] == "@" then .["<"] | capture("\\s\\Q\($key[1:])\\E\\s*=\\s*.(?<it>[^\"\u0027]*)").it | entities
  else .[">"] | match("<\\Q\($key)\\E(\\s[^>]*?|)(?:/>|>([\\s\\S]*?)</\\Q\($key)\\E\\s*>)"; "g").captures
    | {"<": .[0].string, ">": .[1].string} end;
def response: {body: $body, headers: ($head | split("\n") | map(select(test(":")) | pair(":") | map(trimmed)
  | .[0] |= ascii_downcase))};
def value: if type == "object" and has("<") then .[">"] | entities else . end | values;
'

take() { # Arguments: a step, and a jq filter on its response. It fails if the response lacks the value.
  jq -nje --rawfile head "$work/$1.head" --rawfile body "$work/$1.response" \
    "$jq_functions first(response | try ($2 | value)) | tostring" 2> /dev/null
}
# The recorded value is not sent instead, since it may now be the ID of somebody else's object.
unresolved() { inconclusive "step $number was not sent, because no earlier response has a value that it needs"; }
cannot_resolve() { inconclusive "step $number needs a value in an encoding that only \`spanfuzz replay\` handles"; }

step() { # Arguments: its number, its operation, and its status when the fault was found, or 0.
  [ "$1" -eq 1 ] || still_succeeds
  number=$1 operation=$2 then=$3
  for file in headers credentials "$number.head" "$number.response"; do : > "$work/$file"; done
  rm -f "$work/body"
  took=0 given=$work/given
}
changed() { inconclusive "step $number got $(shown "$status"), and $(shown "$then") when it was found$1"; }
still_succeeds() { # The later steps depend on what this one did.
  case $then:$status in
    201:201 | 3??:[23]??) ;;
    201:2??) [ -n "$disposable" ] || changed ', so it may have returned an existing object' ;;
    2??:2??) ;;
    [23]??:*) changed '' ;;
  esac
}
as_second_user() {
  [ -n "${SPANFUZZ_SECOND_HEADERS+set}" ] || quit 2 "step $number is the second user's; set SPANFUZZ_SECOND_HEADERS='Name: value'"
  given=$work/second
  printf '%s\n' "$SPANFUZZ_SECOND_HEADERS" > "$given"
}
body() { cat > "$work/body"; }
schema() { put "$1" | base64 -d > "$work/schema"; }
header() { { put "$1: $2" | tr -d '\r\n'; echo; } >> "$work/${3:-headers}"; }
credential() { case $2 in *'***'*) masked "$1" ;; *) header "$1" "$2" credentials ;; esac; }
masked() {
  cut -d: -f1 "$given" | grep -qixF -e "$1" || echo "note: step $number had a credential; give it with -H '$1: ...'" >&2
}

# If headers share a name, a credential from an earlier response wins, then the user's, then the step's own.
headers() {
  awk -F: '{ name = tolower($1) } NF && !(name in from) { from[name] = FILENAME } from[name] == FILENAME' \
    "$work/credentials" "$given" "$work/headers" > "$work/chosen"
}

responded() { # Argument: the status, or 0.
  status=$1
  [ "$status" -ne 0 ] || ! is_down || inconclusive "the target is unreachable: $(head -n 1 "$work/error")"
  printf '%s. %s -> %s (when found: %s)\n' "$number" "$operation" "$(shown "$status")" "$(shown "$then")" | printable
}
shown() { put "$1" | sed 's/^0$/no response/'; }
is_down() { grep -Eqi 'curl: \((6|7|35|60)\)|refused|failed to dial|lookup error' "$work/error"; }

http() { # Arguments: the method and the target.
  origin=$(put "$http_url" | cut -d/ -f1-3) method=$1 target=/${2#/}
  base=${http_url#"$origin"}
  case $target in "$base" | "$base"[/?]*) ;; *) target=$base$target ;; esac
  if [ -n "${SPANFUZZ_QUERY-}" ]; then
    case $target in *\?*) target="$target&$SPANFUZZ_QUERY" ;; *) target="$target?$SPANFUZZ_QUERY" ;; esac
  fi
  headers
  grep -qi '^user-agent:' "$work/chosen" || echo 'User-Agent: spanfuzz' >> "$work/chosen"
  # For curl, "Name;" is an empty header, and "Name:" removes a default header.
  { sed 's/^\([^:]*\):[[:blank:]]*$/\1;/' "$work/chosen"; printf '%s:\n' Accept Accept-Encoding Content-Type Expect; } > "$work/sent"
  case $method in POST | PUT | PATCH) : >> "$work/body" ;; esac
  set -- --request "$method"
  if [ -e "$work/body" ]; then set -- "$@" --data-binary "@$work/body"; elif [ "$method" = HEAD ]; then set -- --head; fi
  code=$(call "$@" --compressed --request-target "$target" --header "@$work/sent" --write-out '%{http_code} %{time_total}' \
    --dump-header "$work/$number.head" --output "$work/$number.response") || code='0 0'
  took=${code#* }
  responded "${code% *}"
}
call() {
  curl --disable --silent --show-error --globoff --http1.1 --noproxy '*' --max-time "$timeout" ${CURL_OPTIONS-} \
    "$@" --url "$origin/" 2> "$work/error"
}

grpc() { # Argument: the method's path.
  method=${1#/}
  headers
  set -- -max-time "$timeout" -emit-defaults -d @
  [ ! -s "$work/schema" ] || set -- "$@" -protoset "$work/schema"
  case $grpc_url in grpc:*) set -- "$@" -plaintext ;; esac
  while IFS= read -r line; do set -- "$@" -H "$line"; done < "$work/chosen"
  [ -e "$work/body" ] || put '{}' | body
  grpcurl "$@" ${GRPCURL_OPTIONS-} -- "${grpc_url#*://}" "$method" < "$work/body" > "$work/$number.response" 2> "$work/error"
  code=$?
  [ $code -eq 0 ] || cp "$work/error" "$work/$number.response"
  # grpcurl exits with 64 plus the gRPC code. Translate that to the equivalent HTTP status.
  case $code in
    0) code=200 ;; 65) code=499 ;; 66 | 77 | 79) code=500 ;; 67 | 73 | 75) code=400 ;; 68) code=504 ;; 69) code=404 ;;
    70 | 74) code=409 ;; 71) code=403 ;; 72) code=429 ;; 76) code=405 ;; 78) code=503 ;; 80) code=401 ;;
    *) is_down || quit 2 "grpcurl could not send step $number: $(head -n 1 "$work/error")"; code=0 ;;
  esac
  responded $code
}

mqtt() { # Arguments: the topic as a path, and the quality of service.
  address=${mqtt_url%%\?*} && address=${address%/}
  topic=$(jq -nj --arg head '' --arg body "${1#/}" "$jq_functions \$body | unpercent")
  set -- -L "$address/$topic" -q "$2"
  if [ -s "$work/body" ]; then set -- "$@" -f "$work/body"; else set -- "$@" -n; fi
  [ ! -s "$work/headers" ] || set -- "$@" -V 5
  while IFS= read -r line; do
    case $line in
      [Cc]ontent-[Tt]ype:*) set -- "$@" -D publish content-type "${line#*: }" ;;
      *) set -- "$@" -D publish user-property "${line%%:*}" "${line#*: }" ;;
    esac
  done < "$work/headers"
  if mosquitto_pub "$@" ${MOSQUITTO_OPTIONS-} 2> "$work/error"; then responded 200; else responded 0; fi
}

installed() { command -v "$1" > /dev/null || quit 2 "this script needs $1"; }
needs_disposable() {
  [ -n "$disposable" ] || quit 2 "these steps may change data that they did not create; give --disposable to allow that"
}
needs() { # Arguments: the protocols of the steps.
  [ $# -gt 0 ] || quit 2 "this finding has no steps to send"
  for protocol; do
    case $protocol in
      http | grpc | mqtt) ;;
      *) quit 2 "this script cannot send $protocol requests; use \`spanfuzz replay\` on this folder" ;;
    esac
  done
  installed jq
  for protocol; do
    case $protocol in
      http) url=$http_url tool=curl ;; grpc) url=$grpc_url tool=grpcurl ;; mqtt) url=$mqtt_url tool=mosquitto_pub ;;
    esac
    [ -n "$url" ] || quit 2 "give the target's URL, as in: sh $0 $protocol://127.0.0.1:PORT"
    installed "$tool"
  done
}

fails() { printf 'it still fails: %.2000s\n' "$1" | printable; exit 1; }
is_dead() { [ -n "${origin-}" ] && sleep 1 && ! call --head --output /dev/null && is_down; }
is_slow() { awk -v took="$took" -v most="$1" 'BEGIN { exit took * 1000 <= most + 0 }'; }
has_code() { put "$response" | jq --arg key "$1" --arg code "$2" 'any(.. | objects | .[$key] | tostring; . == $code)' 2>&1 | grep -qx true; }

has_words() { # Arguments: the words of the error that was found. A few of them may have been random.
  found=0
  for word; do case $response in *"$word"*) found=$((found + 1)) ;; esac; done
  [ $((4 * found)) -ge $((3 * $#)) ]
}

verdict() { # Arguments: the visible symptom, which is error WORD..., death, slow MILLISECONDS, code KEY VALUE, or hidden.
  symptom=$1
  shift
  response=$(tr -d '\000' < "$work/$number.response")
  [ "$status" -ne 0 ] || response=$(cat "$work/error")
  case $symptom in
    error) [ "$status" -ne "$then" ] || ! has_words "$@" || fails "$response" ;;
    death) ! is_dead || fails 'the target is down' ;;
    slow) ! is_slow "$1" || fails "the response took ${took}s" ;;
    code) ! has_code "$1" "$2" || fails "$response" ;;
  esac
  case $status in
    401 | 403 | 407) [ "$status" -eq "$then" ] || changed '; check the credentials' ;;
    408 | 429 | 502 | 503 | 504) changed '; replay it when the system is healthy' ;;
    0 | 5??) printf 'it fails with a different fault: %s %.2000s\n' "$(shown "$status")" "$response" | printable; exit 1 ;;
    2?? | 400 | 406 | 409 | 41[1-7] | 422 | 431 | "$then") ;;
    *) changed "; \`spanfuzz replay\` can tell whether that is a fix" ;;
  esac
  [ "$symptom" != hidden ] ||
    inconclusive "the steps were sent, but this fault does not show in a response; see the service's log, or use \`spanfuzz replay\`"
  [ -z "$doubt" ] || inconclusive "$doubt"
  echo 'it no longer fails'
}

work=$(mktemp -d) || exit 2
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM
printf '%s\n' "${SPANFUZZ_HEADERS-}" > "$work/given"
http_url='' grpc_url='' mqtt_url='' disposable='' doubt='' timeout=${TIMEOUT:-5}
set -- ${SPANFUZZ_URL-} "$@"
while [ $# -gt 0 ]; do
  case $1 in
    -H | --header) [ $# -gt 1 ] || quit 2 "$1 needs 'Name: value'"; shift; printf '%s\n' "$1" >> "$work/given" ;;
    http://* | https://*) http_url=${1%/} ;;
    grpc://* | grpcs://*) grpc_url=${1%/} ;;
    mqtt://* | mqtts://*) mqtt_url=$1 ;;
    --disposable) disposable=yes ;;
    --url | *://*) ;;
    *) quit 2 "usage: sh $0 URL... [-H 'Name: value']... [--disposable]" ;;
  esac
  shift
done
steps
