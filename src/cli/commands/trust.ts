import type { Command } from "commander";
import { HarnessError, invalidInput } from "../../errors.js";
import { printable } from "../../host/quoting.js";
import { type Grants, reviewFile } from "../../workflow/trust/review.js";
import { findProject, PROJECT_FILE, revokeTrust, saveTrust } from "../../workflow/trust/store.js";
import { canConfirm, confirm } from "../confirm.js";
import { notify, print, printJson, sections } from "../output.js";

export const EXAMPLES = ["harness trust", "harness trust --yes", "harness trust --revoke"];

const NETWORKS: Record<Grants["network"], string> = {
  open: "OPEN: this file does not lock the run",
  learn: "OPEN to every public host, and logged",
  locked: "locked to what is listed here",
};

export function configure(command: Command): void {
  command
    .option("--yes", "trust it without asking")
    .option("--revoke", "stop using it")
    .option("--json", "print what it grants as JSON, and trust it only with --yes")
    .action((flags: { yes?: true; revoke?: true; json?: true }) => (flags.revoke ? revoke(flags) : trust(flags)));
}

async function trust({ yes, json }: { yes?: true; json?: true }): Promise<void> {
  const { trusted, untrusted } = findProject(process.cwd(), process.env);
  const file = untrusted ?? trusted?.file;
  if (!file) {
    throw new HarnessError("not-found", `There is no ${PROJECT_FILE} in this folder or above it.`, {
      fix: "`harness init` writes one.",
    });
  }
  const { grants, covered } = await reviewFile(file, process.env, untrusted ? undefined : trusted);
  if (json) {
    if (yes) saveTrust(file, covered, process.env);
    return printJson(yes ? { ...grants, status: "trusted" } : grants);
  }
  print(describe(grants));
  if (!yes && grants.status === "trusted") return notify("You trust this file already.");
  if (!yes && !canConfirm()) throw invalidInput("There is no terminal to ask on.", "If you agree, add --yes.");
  if (yes || (await confirm("Trust it?"))) {
    saveTrust(file, covered, process.env);
    notify("Trusted. `harness` and `harness run` now use these settings here.");
  } else {
    notify("Nothing was trusted.");
    process.exitCode = 1;
  }
}

function revoke({ json }: { json?: true }): void {
  const file = revokeTrust(process.cwd(), process.env);
  if (json) printJson({ version: 1, file, status: "untrusted" });
  else notify(file ? `${file} is no longer trusted.` : "No file is trusted here.");
}

function describe({ file, workspace, network, settings, variables, links, changes }: Grants): string {
  const rows = (job: boolean): Record<string, string[]> =>
    Object.fromEntries(
      settings
        .filter((one) => one.job === job)
        .map(({ key, values }) => [
          key.replace(/^spec\./, "") + (job ? " (for apply)" : ""),
          values.length > 0 ? values.flatMap((value) => value.trimEnd().split("\n")) : ["(none)"],
        ]),
    );
  const granted = sections({
    File: file,
    Workspace: workspace,
    Network: NETWORKS[network],
    Build: settings.some(({ key, values }) => /\.(dockerfile|devcontainer)$/.test(key) && values[0] !== "false")
      ? "its image is built with an open network, outside the lock"
      : undefined,
    "Your variables": variables.join(", "),
    Links: Object.entries(links).map(([path, real]) => `${path} leads to ${real}`),
    ...rows(false),
    ...rows(true),
  });
  const changed = changes.flatMap((change) => change.split("\n").map(printable));
  return [granted, ...(changed.length > 0 ? ["", "Changed since you trusted it:", ...changed] : [])].join("\n");
}
