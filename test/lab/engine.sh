# The lab's Docker engine and its one image. Part of ./lab.

declare -A suites=([26]=trixie [28]=sid)
unpacked=$cache/engine-$LAB_ENGINE

engine() { docker -H "$socket" "$@"; }

unpack_engine() {
  [[ -z ${suites[$LAB_ENGINE]:-} ]] || unpack "$unpacked" "${suites[$LAB_ENGINE]}" docker.io containerd
  # The build in Debian's unstable suite panics on ordinary programs.
  [[ $LAB_VARIANT != gvisor ]] || unpack "$cache/gvisor" trixie runsc
}

# unpack FOLDER SUITE PACKAGE...: from a later Debian suite, and never installed: the system's packages stay as they are.
unpack() {
  local folder=$1 suite=$2 packages=("${@:3}") work=$1.partial mirror deb
  [[ ! -d $folder ]] || return 0
  rm -rf "$work" && mkdir -p "$work"/{lists/partial,empty}
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
  [[ $mirror ]] || fail "${packages[0]} comes from Debian, and apt knows no Debian mirror: run apt-get update"
  echo "deb $mirror $suite main" >"$work/sources.list"
  local apt=(apt-get -qq -o APT::Sandbox::User=root -o "Dir::Etc::sourcelist=$work/sources.list"
    -o "Dir::Etc::sourceparts=$work/empty" -o "Dir::State::lists=$work/lists" -o "Dir::Cache=$work")
  "${apt[@]}" update && (cd "$work" && "${apt[@]}" download "${packages[@]/%//$suite}") ||
    fail "could not download ${packages[0]} from $suite"
  for deb in "$work"/*.deb; do dpkg -x "$deb" "$work/root"; done
  mv "$work/root" "$folder" && rm -rf "$work"
}

# gVisor's own network stack does not start on every kernel, so it uses that of the container's namespace.
# Without its overlay, the engine can save what a set-up wrote.
engine_settings() {
  case $LAB_VARIANT in
    gvisor)
      local runsc='{"path": "'$cache'/gvisor/usr/bin/runsc", "runtimeArgs": ["--network=host", "--overlay2=none", "--oci-seccomp"]}'
      echo '{"runtimes": {"runsc": '"$runsc"'}}'
      ;;
    containerd) echo '{"features": {"containerd-snapshotter": true}}' ;;
    *) echo '{}' ;;
  esac
}

# Empty /run/containerd and /run/docker make the engine start a containerd of its own, unseen by any other engine.
start_engine() {
  engine_settings >"$state/daemon.json"
  mkdir -p /run/containerd /run/docker
  PATH=$unpacked/usr/sbin:$unpacked/usr/bin:$PATH background dockerd "${on_host[@]}" sh -ec '
    mount -t tmpfs lab /run/containerd
    mount -t tmpfs lab /run/docker
    exec dockerd "$@"' sh \
    --config-file "$state/daemon.json" --data-root "$state/data" --exec-root "$state/run" --pidfile "$state/dockerd.pid" \
    --exec-opt native.cgroupdriver=cgroupfs --cgroup-parent "/lab-$instance" --group "$user_id" -H "$socket"
  await dockerd engine version
}

clear_engine() {
  engine ps -aq 2>/dev/null | xargs -r docker -H "$socket" rm -f >/dev/null || true
  engine network prune -f &>/dev/null || true
}

stop_engine() {
  kill "$(<"$state/dockerd.pid")"
  await dockerd test ! -e "$state/dockerd.pid"
}

# No registry is reachable, so the image is made from this machine's own programs.
build_image() {
  local root=$state/rootfs program stamp
  stamp=$({ node --version && cat "$here/engine.sh" "$state/ca.pem"; } | cksum | cut -d' ' -f1)
  [[ $(engine image inspect -f '{{.Config.Labels.stamp}}' lab-base 2>/dev/null) == "$stamp" ]] && return
  engine images -q | sort -u | xargs -r docker -H "$socket" rmi -f &>/dev/null || true
  rm -rf "$root"
  mkdir -p "$root"/{bin,usr/bin,usr/local/bin,etc/ssl/certs,home/node} && install -d -m 1777 "$root/tmp"
  for program in "$state/bin/node" $(command -v busybox curl bash socat); do
    cp -L "$program" "$root/usr/local/bin/"
    { ldd "$program" 2>/dev/null | grep -o '/[^ ]*' || true; } | xargs -r cp -L --parents -t "$root"
  done
  mv "$root/usr/local/bin/busybox" "$root/bin/"
  chroot "$root" /bin/busybox --install -s /bin
  ln -s /bin/env "$root/usr/bin/env"
  cp "$state/ca.pem" "$root/etc/ssl/certs/ca-certificates.crt"
  printf 'root:x:0:0::/root:/bin/sh\nnode:x:1000:1000::/home/node:/bin/sh\n' >"$root/etc/passwd"
  printf 'root:x:0:\nnode:x:1000:\n' >"$root/etc/group"
  chown 1000:1000 "$root/home/node"
  tar -C "$root" -c . | engine import -c 'ENV PATH=/usr/local/bin:/usr/bin:/bin' -c "LABEL stamp=$stamp" \
    -c 'ENV NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt' - lab-base >/dev/null
  rm -rf "$root"
}
