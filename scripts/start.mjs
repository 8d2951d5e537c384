// `npm start`: sets up, then runs the quickstart. `npm start -- ARGS` runs the CLI instead.
import { join } from "node:path";
import { prepareCheckout } from "./setup/checkout.mjs";
import { CHECKOUT, run } from "./setup/run.mjs";
import { ensurePackages } from "./setup/system.mjs";

await ensurePackages("start");
await prepareCheckout();

const args = process.argv.slice(2);
if (args.length > 0) {
  // npm moved to the checkout, but the workspace is where the user stands.
  const cwd = process.env.INIT_CWD ?? process.cwd();
  process.exitCode = await run([process.execPath, join(CHECKOUT, "dist/cli.cjs"), ...args], { cwd });
} else {
  process.exitCode = await run([process.execPath, "examples/quickstart/run.mjs"]);
}
