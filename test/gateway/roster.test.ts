import fc from "fast-check";
import { expect, it } from "vitest";
import { Roster } from "../../gateway/roster.js";

it("holds exactly the members that have not left, however often each leaves", () => {
  const steps = fc.array(fc.oneof(fc.constant("add"), fc.nat()), { maxLength: 60 });
  const agreesWithASet = fc.property(steps, (steps) => {
    const [roster, model, leavers] = [new Roster(), new Set(), []];
    for (const step of steps) {
      if (step === "add") {
        model.add(leavers.length);
        leavers.push(roster.add(leavers.length));
      } else if (leavers.length > 0) {
        model.delete(step % leavers.length);
        leavers[step % leavers.length]();
      }
      expect([roster.size, new Set(roster.members)]).toEqual([model.size, model]);
    }
  });
  fc.assert(agreesWithASet, { seed: 1 });
});
