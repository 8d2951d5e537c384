/** Turns what bubblewrap printed into a cause and a remedy. */
import { readFileSync } from "node:fs";
import { errnoOf, HarnessError } from "../../errors.js";
import { printable } from "../../host/quoting.js";
import { SANDBOX_ROOT } from "./protocol.js";

const NO_NAMESPACES =
  /new namespace|creating namespace|uid map|RTM_NEW|unshare failed|mount proc|pivot_root|make \/ slave/i;

/** Kernel settings that forbid user namespaces, with the value that does and the remedy. */
const RESTRICTIONS = [
  {
    setting: "kernel/apparmor_restrict_unprivileged_userns",
    value: "1",
    fix: [
      "AppArmor restricts user namespaces here, as on Ubuntu 24.04. Load the system's own profile for bubblewrap:",
      "  sudo apt-get install apparmor-profiles",
      "  sudo install -m 644 /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/",
      "  sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict",
      "If you made a profile named bwrap in /etc/apparmor.d before, remove it: the two would collide.",
    ].join("\n"),
  },
  {
    setting: "kernel/unprivileged_userns_clone",
    value: "0",
    fix: "Run: sudo sysctl kernel.unprivileged_userns_clone=1",
  },
  { setting: "user/max_user_namespaces", value: "0", fix: "Run: sudo sysctl user.max_user_namespaces=16384" },
];

const IN_CONTAINER = "Inside a container, the container itself must allow new namespaces. Or use the Docker runtime.";

/** The remedy for a kernel setting that forbids user namespaces, if one does. */
export function namespaceRemedy(read: (setting: string) => string | undefined = readSetting): string | undefined {
  return RESTRICTIONS.find(({ setting, value }) => read(setting) === value)?.fix;
}

export function explainFailure(diagnostics: string): HarnessError {
  const said = printable(
    asInSandbox(diagnostics)
      .trim()
      .replace(/\s*\n\s*/g, " "),
  );
  if (said.includes("Unknown option")) {
    return new HarnessError("unavailable", `bubblewrap is too old (${said}).`, { fix: "Install 0.5 or later." });
  }
  if (NO_NAMESPACES.test(said)) {
    return new HarnessError("unavailable", `This machine does not let bubblewrap make a sandbox (${said}).`, {
      fix: namespaceRemedy() ?? IN_CONTAINER,
    });
  }
  return new HarnessError("sandbox-failed", said ? `The sandbox failed: ${said}` : "The sandbox was ended.", {
    fix: said.includes("Read-only")
      ? "Nothing new can be mounted in a read-only folder. Choose another place."
      : undefined,
  });
}

export function isOutOfFiles(error: unknown): boolean {
  const cause = error instanceof Error ? error.cause : undefined;
  return errnoOf(error) === "EMFILE" || (cause !== undefined && isOutOfFiles(cause));
}

export function outOfFiles(): HarnessError {
  return new HarnessError("sandbox-failed", "The sandbox failed: this process has too many open files.", {
    fix: "Close other sandboxes, or raise the limit with `ulimit -n`.",
  });
}

/** Removes `SANDBOX_ROOT` from the paths in a message. */
export function asInSandbox(message: string): string {
  return message.replace(new RegExp(`(?<=[ '])${SANDBOX_ROOT}(?=/)`, "g"), "");
}

function readSetting(setting: string): string | undefined {
  try {
    return readFileSync(`/proc/sys/${setting}`, "utf8").trim();
  } catch {
    return undefined;
  }
}
