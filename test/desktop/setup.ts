// Global set-up: boots the guest unless it is up already, and installs this checkout's build in it.
import { execFileSync } from "node:child_process";
import { MACHINE_PORT } from "../contract/machine-service.js";
import { ADDRESSES, LAB_IMAGE } from "../support/lab.js";
import { copyPackage } from "../support/machine.js";
import { outputOf, run } from "../support/process.js";
import { scratchFolder } from "../support/scratch.js";
import { asRoot, asUser, GUEST, USER } from "./guest.js";

/** The systemd of `partial` has no cpu controller, and `nologin` never logs in, so has none. */
const SYSTEM = `
  printf '#!/bin/sh\\nHARNESS_BASE_IMAGE=${LAB_IMAGE} exec node /opt/harness/dist/cli.cjs "$@"\\n' >/usr/local/bin/harness
  chmod 755 /usr/local/bin/harness
  fallocate -l 256M /swap; chmod 600 /swap; mkswap -q /swap; swapon /swap
  for user in ${USER} partial nologin; do useradd -m -s /bin/bash $user; done
  drop_in=/etc/systemd/system/user@$(id -u partial).service.d
  mkdir $drop_in; printf '[Service]\\nDelegate=\\nDelegate=memory pids\\n' >$drop_in/less.conf; systemctl daemon-reload
  loginctl enable-linger ${USER}
  # What reaches a service of the guest itself is passed on to the test, which listens in the lab.
  systemd-run -q socat TCP-LISTEN:${MACHINE_PORT},fork,reuseaddr TCP:${ADDRESSES.machine}:${MACHINE_PORT}
  systemd-run -q socat -u UDP-RECV:${MACHINE_PORT} UDP-SENDTO:${ADDRESSES.machine}:${MACHINE_PORT}`;

const ENGINES = `set -e
  systemctl --user start podman.socket
  podman load -q -i /lab-base.tar
  systemd-run --user -q --unit docker -p Type=notify -p NotifyAccess=all -p Delegate=yes -p TimeoutSec=infinity \\
    -E PATH=/usr/sbin:/usr/bin /usr/share/docker.io/contrib/dockerd-rootless.sh
  docker -H unix://$XDG_RUNTIME_DIR/docker.sock load -q -i /lab-base.tar`;

export default async function setup() {
  const wasUp = (await run([GUEST, "is-up"])).code === 0;
  const tearDown = async () => void (wasUp || (await run([GUEST, "down"])));
  try {
    if (!wasUp) await outputOf([GUEST, "up"]);
    if ((await asRoot("ls /opt")) === "") {
      await asRoot(SYSTEM);
      await outputOf(asUser(USER, ENGINES));
    }
    const input = execFileSync("tar", ["-C", copyPackage(scratchFolder()), "-c", "."], { maxBuffer: Infinity });
    await asRoot("rm -rf /opt/harness; mkdir /opt/harness; tar -xC /opt/harness; chmod -R a+rX /opt", { input });
  } catch (error) {
    await tearDown();
    throw error;
  }
  return tearDown;
}
