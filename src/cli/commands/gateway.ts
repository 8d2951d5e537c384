import type { Command, OptionValues } from "commander";
import { invalidInput } from "../../errors.js";

import { notify } from "../output.js";
import { addGatewayFlags, egressSpecOf } from "../run-flags.js";

export const EXAMPLES = ["harness gateway --egress @allowlist.txt --listen 127.0.0.1:3128"];

export function configure(command: Command): void {
  command
    .usage("--listen HOST:PORT [options]")
    .requiredOption("--listen <host:port>", "where to take proxy connections");
  addGatewayFlags(command).action(async (flags: OptionValues) => {
    const { egress, listen, quiet } = flags;
    if (!egress && !flags.allow && !flags.egressMode)
      throw invalidInput("A gateway needs an allowlist.", "Add --egress LIST.");
    const { serveGateway } = await import("../../run/standalone-gateway.js");
    const spec = { ...egressSpecOf(flags), egress: egress ?? [], listen };
    const gateway = await serveGateway(spec, { onNotice: notify });
    for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(name, gateway.stop);
    notify(`Gateway listening on ${gateway.address}`);
    await gateway.ended;
    if (!quiet) notify(gateway.summary());
  });
}
