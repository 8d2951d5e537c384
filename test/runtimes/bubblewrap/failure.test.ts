import { expect, it } from "vitest";
import { namespaceRemedy } from "../../../src/runtimes/bubblewrap/failure.js";

it("gives Ubuntu 24.04's remedy where AppArmor restricts user namespaces", () => {
  const ubuntu = { "kernel/apparmor_restrict_unprivileged_userns": "1", "user/max_user_namespaces": "15000" };
  const remedy = namespaceRemedy((setting) => ubuntu[setting]);
  expect(remedy).toContain("apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict");
  // A profile of our own for the same program would collide with the system's.
  expect(remedy).not.toContain("profile bwrap");
  expect(namespaceRemedy(() => undefined)).toBeUndefined();
});
