import { expect, it } from "vitest";
import { VariableMask } from "../../src/spec/file/variables.js";
import { ref } from "./files.js";

it("hides a short value only where it stands alone", () => {
  const mask = new VariableMask();
  mask.hideVariable("N", "1");
  expect(mask.text('10.1.2.3 v1 "1"')).toBe(`10.1.2.3 v1 "${ref("N")}"`);
});
