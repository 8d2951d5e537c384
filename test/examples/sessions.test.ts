import { join } from "node:path";
import { expect, it } from "vitest";
import { ANSWER, runThenAnswer, startModel } from "../lab/model.mjs";
import { CHECKOUT } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeOnOneRuntime } from "../support/needs.js";
import { run } from "../support/process.js";
import { newMarker, originsReceived } from "../support/received.js";

describeOnOneRuntime("the example agent", (runtime) => {
  it("runs its model's command in a locked sandbox", async () => {
    const [machine, marker] = [new Machine({ runtime }), newMarker()];
    const command = `echo hello > hello.txt; curl -s https://denied.test/${marker}`;
    using model = await startModel({ script: (body) => runThenAnswer(body, command) });
    const env = { MODEL_URL: `http://127.0.0.1:${model.port}/v1` };

    const result = await run(
      [process.execPath, join(CHECKOUT, "examples/sessions/agent.mjs")],
      machine.spawnOptions({ env }),
    );
    expect(result).toEqual({ code: 0, stdout: `${ANSWER}\n`, stderr: 'deny "denied.test"\n' });
    expect(machine.read("work/hello.txt")).toBe("hello\n");
    expect(originsReceived(marker)).toEqual([]);
  });
});
