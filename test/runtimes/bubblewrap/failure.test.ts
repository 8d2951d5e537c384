import { expect, it } from "vitest";
import { namespaceRemedy } from "../../../src/runtimes/bubblewrap/failure.js";

it("gives Ubuntu 24.04's remedy where AppArmor restricts user namespaces", () => {
  const ubuntu = { "kernel/apparmor_restrict_unprivileged_userns": "1", "user/max_user_namespaces": "15000" };
  expect(namespaceRemedy((setting) => ubuntu[setting])).toContain("apparmor_parser");
  expect(namespaceRemedy(() => undefined)).toBeUndefined();
});
