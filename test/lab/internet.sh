# The lab's private internet: its wiring, names, certificates and servers. Part of ./lab.

# A name covers the names under it. servers.mjs decides what listens on each address.
declare -A addresses=(
  [allowed.test]=198.51.100.10 [denied.test]=198.51.100.10 [api.example.com]=198.51.100.10
  [other.test]=198.51.100.11
  [api.anthropic.com]=198.51.100.12 [api.openai.com]=198.51.100.12
  [generativelanguage.googleapis.com]=198.51.100.12 [mistral.ai]=198.51.100.12 [api.moonshot.ai]=198.51.100.12
  [github.com]=198.51.100.13
  [spare.test]=198.51.100.20
  [private.allowed.test]=10.99.0.1
)
resolver=198.51.100.1
certificates=$cache/certificates-$(declare -p addresses | cksum | cut -d' ' -f1)

# An authority and a leaf: Rust and Java clients refuse a leaf that is its own authority.
make_certificates() {
  openssl x509 -checkend 86400 -in "$certificates/cert.pem" &>/dev/null && return
  mkdir -p "$certificates"
  local name names='' new=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365)
  for name in "${!addresses[@]}"; do names+=",DNS:$name,DNS:*.$name,IP:${addresses[$name]}"; done
  "${new[@]}" -subj '/CN=harness lab CA' -keyout "$certificates/ca-key.pem" -out "$certificates/ca.pem" \
    -addext keyUsage=critical,keyCertSign 2>/dev/null
  "${new[@]}" -subj '/CN=harness lab' -keyout "$certificates/key.pem" -out "$certificates/cert.pem" \
    -CA "$certificates/ca.pem" -CAkey "$certificates/ca-key.pem" -addext basicConstraints=critical,CA:FALSE \
    -addext extendedKeyUsage=serverAuth -addext "subjectAltName=DNS:localhost,IP:127.0.0.1$names" 2>/dev/null
  rm "$certificates/ca-key.pem"
}

wire() {
  local address link
  ip netns add "$host_ns"
  ip netns add "$net_ns"
  ip -n "$host_ns" link add uplink type veth peer name downlink netns "$net_ns"
  ip -n "$host_ns" addr add 198.51.100.2/24 dev uplink
  for address in "$resolver" "${addresses[@]}"; do ip -n "$net_ns" addr replace "$address/24" dev downlink; done
  for link in lo uplink; do ip -n "$host_ns" link set "$link" up; done
  for link in lo downlink; do ip -n "$net_ns" link set "$link" up; done
  ip -n "$host_ns" route add default via "$resolver"
}

start_resolvers() {
  local name answers=()
  local dnsmasq=(dnsmasq --keep-in-foreground --user=root --conf-file=/dev/null --pid-file= --no-resolv --no-hosts --bind-interfaces)
  for name in "${!addresses[@]}"; do answers+=("--address=/$name/${addresses[$name]}"); done
  background dns "${on_net[@]}" "${dnsmasq[@]}" "--listen-address=$resolver" --log-queries --log-facility=- \
    '--local=/#/' "${answers[@]}"
  mkdir -p "$state/resolve" /run/systemd/resolve
  echo 'nameserver 127.0.0.53' | tee "$state/resolv.conf" >"$state/resolve/stub-resolv.conf"
  echo "nameserver $resolver" >"$state/resolve/resolv.conf"
  background stub-resolver "${on_host[@]}" "${dnsmasq[@]}" --listen-address=127.0.0.53 --cache-size=0 "--server=$resolver"
}

start_internet() {
  cp "$certificates"/{ca,cert,key}.pem "$state"
  wire
  start_resolvers
  background servers "${on_net[@]}" node "$here/servers.mjs" "$state"
  await servers "${on_host[@]}" curl -fsS --noproxy '*' https://allowed.test/ready
}
