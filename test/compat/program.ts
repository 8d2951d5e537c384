// A program written against the released types. library.test.ts compiles it, and hands its values to the library.
import { PassThrough } from "node:stream";
import type * as harness from "harness";

const volume: harness.Volume = { source: ".", target: "/data", readOnly: true, options: [] };
const payload: harness.SandboxFile = { path: "/tmp/task", content: "text", mode: 0o644 };
const target: harness.ClusterTarget = { context: "cluster", namespace: "agents" };

const sandbox = {
  runtime: "bubblewrap",
  verify: false,
  mountEntireHome: false,
  volumes: [".:/more:ro", volume],
  payloads: [payload],
  envFiles: [],
  env: { TOKEN: "value" },
  ports: [],
  setup: "true",
  setupEgress: ["preset:npm"],
  egress: ["allowed.test"],
  egressMode: "enforce",
  allowRequests: ["GET other.test/**"],
  secrets: ["TOKEN@allowed.test"],
  hideKeys: true,
  maxUpload: ["1MB"],
  upstreamProxy: "none",
} satisfies harness.RunSpec;

const agent: harness.AgentRequest = {
  name: "pi",
  prompt: "task",
  model: "model",
  modelUrl: "http://localhost:1234",
  local: true,
  args: ["--verbose"],
  resume: "earlier",
  ephemeral: false,
  skills: false,
  contextFiles: false,
  json: true,
  maxTokens: 1000,
  budgetUsd: 2.5,
};

/** Between them they have every key. Some keys exclude others, so one spec cannot. */
export const runSpecs: harness.RunSpec[] = [
  { ...sandbox, command: ["true"], entrypoint: "env", name: "all", workspace: ".", workdir: "/tmp", timeoutMs: 60_000 },
  { agent, runtime: "docker", image: "image", keepAs: "kept", auditLog: "audit.jsonl", resultFile: "result.json" },
  { command: ["true"], runtime: "docker", file: "file", network: "bridge" },
  { command: ["true"], runtime: "docker", egress: [], gatewayNetwork: "bridge", gatewayCa: "ca.pem" },
];

export const clusterSpec: harness.RunSpec = { runtime: "kubernetes", target, restart: "always" };

const extraWorkspaces = ({ sessionId, name }: harness.SessionContext): harness.ExtraWorkspace[] => [
  { path: name, target: "/extra", readOnly: sessionId === "", variable: "EXTRA" },
];

/** The first one can be opened. */
export const sandboxesSpecs: harness.SandboxesSpec[] = [
  {
    ...sandbox,
    workspace: ".",
    namePrefix: "app",
    persistence: "workspace",
    defaultTimeoutMs: 60_000,
    extraWorkspaces,
  },
  { workspace: ({ name }) => name, persistence: "sandbox", image: "image", network: "bridge" },
  { egress: [], gatewayNetwork: "bridge", gatewayCa: "ca.pem" },
];

const ask: harness.Answerer = (_question: harness.Question) => new Promise<harness.Answer>(() => {});

export const sandboxesOptions = (cwd: string, env: NodeJS.ProcessEnv): harness.SandboxesOptions => ({
  cwd,
  env,
  stderr: new PassThrough().resume(),
  ask,
  onNotice: (message: string) => void message,
  onRecord: (record: harness.AuditRecord) => void record.type,
});

const streams = () => ({
  stdin: new PassThrough().end(),
  stdout: new PassThrough().resume(),
  stderr: new PassThrough().resume(),
  signal: new AbortController().signal,
});

export const runOptions = (cwd: string, env: NodeJS.ProcessEnv): harness.RunOptions => ({
  ...sandboxesOptions(cwd, env),
  ...streams(),
  terminal: false,
  waitForRemoval: true,
  onEvent: (event: harness.AgentEvent) => void event.type,
});

export const workflowOptions = (cwd: string, env: NodeJS.ProcessEnv): harness.WorkflowOptions => ({
  ...runOptions(cwd, env),
  overrides: { name: "overridden" },
  args: ["true"],
  attach: false,
});

export const execOptions = (): harness.ExecOptions => ({
  ...streams(),
  cwd: "/tmp",
  env: { A: "1" },
  maxOutputBytes: 1000,
  timeoutMs: 60_000,
});

export const errorCodes: harness.ErrorCode[] = [
  "invalid-input",
  "unsupported",
  "unavailable",
  "not-found",
  "verification-failed",
  "audit-log-failed",
  "gateway-failed",
  "sandbox-failed",
  "setup-failed",
];
export const statuses: harness.RunStatus[] = ["succeeded", "failed", "cancelled", "timed_out"];
export const phases: harness.RunPhase[] = ["load", "plan", "preflight", "prepare", "execute", "complete"];

export const answers: harness.Answer[] = ["once", "run", "save", "no"];
export const ways: harness.Via[] = ["connect", "http", "tls", "tcp", "dns"];
export const reasons: harness.Reason[] = [
  ...(["listed", "learned", "approved", "open", "not-listed", "port-not-listed", "needs-exact-entry"] as const),
  ...(["denied-by-rule", "declined", "private-address", "reserved-address", "sni-mismatch", "host-mismatch"] as const),
  ...([
    "malformed",
    "request-not-listed",
    "ambiguous-path",
    "foreign-credential",
    "upload-limit",
    "overloaded",
  ] as const),
];

export const fieldsOfQuestion = (q: harness.Question): unknown[] => [q.host, q.port, q.entry, q.canSave];

export function fieldsOfRecord(r: harness.AuditRecord): unknown[] {
  if (r.type === "start") {
    const policy = [r.network, r.mode, r.rules, r.requestRules, r.secrets, r.uploadLimits, r.upstreamProxy];
    return [r.version, r.runtime, r.image, ...policy];
  }
  if (r.type === "decision") return [r.id, r.decision, r.port, r.rule, r.address, r.method, r.path, r.count];
  if (r.type === "close") return [r.id, r.bytesUp, r.bytesDown, r.ms, r.error, r.status];
  if (r.type === "policy") return [r.action, r.rule, r.by];
  if (r.type === "end") return [r.exitCode, r.error, r.totals, r.seal];
  return [];
}

export const stampOf = (r: harness.AuditRecord): unknown[] => [r.v, r.seq, r.time, r.run, r.prev];

export function fieldsOfEvent(e: harness.AgentEvent): unknown[] {
  if (e.type === "start") return [e.agent, e.conversation];
  if (e.type === "text") return [e.text];
  if (e.type === "tool-call") return [e.id, e.name, e.input];
  if (e.type === "tool-result") return [e.id, e.output, e.isError];
  if (e.type === "usage") return [e satisfies harness.Usage];
  if (e.type === "decision") return [e satisfies harness.Decision];
  if (e.type === "result") return [e.exitCode, e.text, e.error, e.usage, e.conversation];
  return [];
}

/** Only compiled, never called. */
export async function useEverything(library: typeof harness, usage: harness.Usage, totals: harness.Totals) {
  const run: harness.Run = library.startRun({ command: ["true"] });
  await run.allow("a.test", "b.test").then(() => run.revoke("a.test"));
  run.signal("SIGINT");
  run.cancel();
  const results: harness.RunResult[] = await Promise.all([
    run.result,
    library.run({ command: ["true"] }),
    library.applyWorkflow("harness.yaml"),
    library.startWorkflow("harness.yaml").result,
  ]);

  const sandboxes: harness.Sandboxes & AsyncDisposable = new library.Sandboxes();
  const session: harness.Session & AsyncDisposable = await sandboxes.open("id");
  const listener = ({ host, reason, via }: harness.Decision): [string, harness.Reason?, harness.Via?] => [
    host,
    reason,
    via,
  ];
  session.on("decision", listener).off("decision", listener);
  const done: harness.ExecResult = await session.exec(["true"], { stdin: "text" });
  await Promise.all([session.allow("a.test"), session.revoke("a.test"), session.close(), session.delete()]);
  await Promise.all([sandboxes.delete("id"), sandboxes.close()]);

  const error: harness.HarnessError = new library.HarnessError("not-found", "cause", { fix: "remedy" });
  const texts: (string | undefined)[] = [
    ...[run.id, run.summary(), session.id, session.name, session.runId, sandboxes.nameOf("id")],
    ...[done.stdout, done.stderr, error.code, error.message, error.fix],
    ...results.flatMap((r) => [r.runId, r.startedAt, r.finishedAt, r.status, r.phase, r.sourceCommit, r.auditHead]),
  ];
  const numbers: (number | undefined)[] = [
    ...[usage.inputTokens, usage.outputTokens, usage.cacheReadTokens, usage.cacheWriteTokens, usage.costUsd],
    ...[totals.allowed, totals.refused, totals.bytesUp, totals.bytesDown, done.exitCode],
    ...results.flatMap((r) => [r.version, r.durationMillis, r.exitCode, r.egress.refused]),
  ];
  const flags: boolean[] = [done.truncated, done.timedOut];
  return { texts, numbers, flags };
}
