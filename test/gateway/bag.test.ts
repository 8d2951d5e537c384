import fc from "fast-check";
import { expect, it } from "vitest";
import { Bag } from "../../gateway/bag.js";

it("holds exactly the members that have not left, however often each leaves", () => {
  const steps = fc.array(fc.oneof(fc.constant("add"), fc.nat()), { maxLength: 60 });
  const agreesWithASet = fc.property(steps, (steps) => {
    const [bag, model, leavers] = [new Bag(), new Set(), []];
    for (const step of steps) {
      if (step === "add") {
        model.add(leavers.length);
        leavers.push(bag.add(leavers.length));
      } else if (leavers.length > 0) {
        model.delete(step % leavers.length);
        leavers[step % leavers.length]();
      }
      expect([bag.size, new Set(bag.members)]).toEqual([model.size, model]);
    }
  });
  fc.assert(agreesWithASet, { seed: 1 });
});
