import { PassThrough } from "node:stream";
import { text } from "node:stream/consumers";
import { expect, it } from "vitest";
import { AgentWatch } from "../../src/agents/watch.js";
import { newUser } from "./planning.js";

it.each(["before", "after"])(
  "ends the input that follows a prompt when stdin is destroyed %s the start",
  async (when) => {
    const situation = { variables: { ANTHROPIC_API_KEY: "k" }, pipedStdin: true };
    const plan = newUser().plan({ name: "hermes", prompt: "p", ephemeral: true }, situation);
    const [stdin, stdout] = [new PassThrough(), new PassThrough()];
    if (when === "before") await new Promise((resolve) => stdin.destroy().on("close", resolve));
    const { io } = new AgentWatch(plan, { stdin, stdout, stderr: stdout }, { notify: () => {} });
    stdin.destroy();
    expect(await text(io.stdin)).toBe("p\n\n");
  },
);
