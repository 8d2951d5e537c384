// What a locked run does alike on every runtime, since the gateway or the host does it. The rest is in test/contract.
import { expect, it } from "vitest";
import { run } from "../../dist/index.js";
import { labFile } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeOnOneRuntime } from "../support/needs.js";
import { newMarker, originsReceived } from "../support/received.js";

describeOnOneRuntime("a locked run", (runtime) => {
  it("starts nothing when the disk is full", async () => {
    const flags = ["--egress", "allowed.test", "--audit-log", "/dev/full"];
    const result = await new Machine({ runtime }).sandbox(flags, "echo ran");
    expect(result).toMatchObject({ code: 125, stdout: "", stderr: expect.stringContaining("the disk is full") });
  });

  it("names the cause when the state folder is read-only", async () => {
    const machine = new Machine({ runtime });
    machine.cli.unshift("unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o ro none "$HOME" && exec "$@"', "sh");
    const result = await machine.sandbox([], "echo ran");
    expect(result).toMatchObject({
      code: 125,
      stdout: "",
      stderr: expect.stringContaining("file system is read-only"),
    });
  });

  it("is what the library makes of an empty list of requests", async () => {
    const [{ env, workspace }, marker] = [new Machine({ runtime }), newMarker()];
    const command = ["curl", "-fs", `http://other.test/${marker}`];
    const { exitCode } = await run({ allowRequests: [], command }, { env, cwd: workspace });
    expect([exitCode, originsReceived(marker)]).toEqual([22, []]);
  });

  it("keeps an env file's values as written, says so, and opens no provider for a comment", async () => {
    const machine = new Machine({ runtime, files: { ".env": "PORT=5432 # note\nOPENAI_API_KEY=   # optional\n" } });
    const { stdout, stderr } = await machine.sandbox(
      ["-e", ".env", "--egress", "auto"],
      'echo "$PORT|$OPENAI_API_KEY"',
    );
    expect(stdout).toBe("5432 # note|\n");
    expect(stderr).toContain(".env, line 1: the text after # is part of the value");
    expect(machine.auditLog()[0].rules).toEqual([]);
  });
});

describeOnOneRuntime("--setup-egress", (runtime) => {
  it("keeps an entry that the run's own list has too", async () => {
    const flags = ["--egress", "other.test", "--setup", "true", "--setup-egress", "other.test"];
    const { stdout } = await new Machine({ runtime }).sandbox(flags, "curl -sS https://other.test");
    expect(stdout).toBe("hello from other.test\n");
  });
});

const trustLab = () => ["--gateway-ca", labFile("ca.pem")];

describeOnOneRuntime("a secret", (runtime) => {
  it("is never sent to a server whose certificate is not trusted", async () => {
    const [key, marker] = [newMarker(), newMarker()];
    // The lab's certificate does not cover a name two levels down.
    const host = "not.covered.allowed.test";
    const script = `curl -s -o /dev/null -w '%{http_code}' -H "x-api-key: $TOKEN" https://${host}/${marker}`;
    const machine = new Machine({ runtime, env: { TOKEN: key } });
    const { stdout } = await machine.sandbox(["--secret", `TOKEN@${host}`, ...trustLab()], script);
    expect(stdout).toBe("502");
    expect([...originsReceived(key), ...originsReceived(marker)]).toEqual([]);
  });
});

describeOnOneRuntime("a request rule", (runtime) => {
  it("holds although a wider entry covers its host", async () => {
    const [machine, marker] = [new Machine({ runtime }), newMarker()];
    const script = `c() { curl -s --path-as-is -o /dev/null -w '%{http_code} ' "$@"; }
      c 'https://a.allowed.test/repos/acme/${marker}?q=hush'
      c -d x https://a.allowed.test/repos/acme/${marker}
      c https://a.allowed.test/repos/evil/${marker}
      c https://a.allowed.test/repos/acme/../evil/${marker}`;
    const flags = [
      "--egress",
      ".allowed.test",
      "--allow-request",
      "GET,HEAD a.allowed.test/repos/acme/**",
      ...trustLab(),
    ];
    const { stdout } = await machine.sandbox(flags, script);

    expect(stdout).toBe("200 403 403 403 ");
    expect(originsReceived(marker)).toMatchObject([{ method: "GET", url: `/repos/acme/${marker}?q=hush` }]);
    const requests = machine.decisions().filter(({ method }) => method);
    expect(requests.map(({ reason }) => reason)).toEqual([
      "listed",
      "request-not-listed",
      "request-not-listed",
      "ambiguous-path",
    ]);
    expect(requests[0]).toMatchObject({ method: "GET", path: `/repos/acme/${marker}` });
    expect(machine.auditLog()).toContainEqual(
      expect.objectContaining({ type: "close", id: requests[0].id, status: 200 }),
    );
  });
});
