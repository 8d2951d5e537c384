import { expect, it } from "vitest";
import { LAB_IMAGE } from "../../support/lab.js";
import { Machine } from "../../support/machine.js";
import { describeInLab } from "../../support/needs.js";

describeInLab("the project's own image", () => {
  it("is built from a Dockerfile once, without hidden files, and its own agent is used as it is", async () => {
    const Dockerfile = `FROM ${LAB_IMAGE}\nCOPY . /app\nRUN chmod +x /app/pi\nENV PATH=$PATH:/app\n`;
    const pi = "#!/bin/sh\nls /app; echo >>Dockerfile || echo guarded\n";
    const files = { Dockerfile, pi, "key.pem": "secret", ignored: "", ".dockerignore": "ignored" };
    const machine = new Machine({ runtime: "docker", files });
    const flags = [
      "--dockerfile",
      "Dockerfile",
      "--hide",
      "*.pem",
      "--egress",
      "auto",
      "--model-url",
      "http://api.openai.com/v1",
    ];

    const first = await machine.harness([...flags, "-p", "hello"]);
    expect(first, first.stderr).toMatchObject({ code: 0, stdout: "Dockerfile\npi\nguarded\n" });
    expect(first.stderr).toContain("A build is outside the lock");
    expect(machine.auditLog()[0].image).toMatch(/^harness-project:/);

    machine.write({ later: "" });
    const second = await machine.harness([...flags, "-p", "hello"]);
    expect([second.stdout, second.stderr]).toEqual([first.stdout, expect.not.stringContaining("Building")]);
  });

  it("is made by the Dev Containers CLI that the package ships", async () => {
    const files = { ".devcontainer.json": `{ "image": "${LAB_IMAGE}", "runArgs": ["--privileged"], } // ours` };
    const { code, stdout, stderr } = await new Machine({ runtime: "docker", files }).harness([
      "run",
      "--devcontainer",
      "--",
      "echo",
      "ran",
    ]);
    expect([code, stdout], stderr).toEqual([0, "ran\n"]);
    expect(stderr).toMatch(/Left out of .devcontainer.json: runArgs.*@devcontainers.cli/s);
  });
});
