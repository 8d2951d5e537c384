import { expect, it } from "vitest";
import { Concealer } from "../../src/workflow/concealer.js";
import { ref } from "./files.js";

it("hides a short value only where it stands alone", () => {
  const concealer = new Concealer();
  concealer.hideVariable("N", "1");
  expect(concealer.text('10.1.2.3 v1 "1"')).toBe(`10.1.2.3 v1 "${ref("N")}"`);
});
