/** A Job's gateway is a sidecar: requests reach it by `kubectl exec`, and its records are read from its container's log. */
import type { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type { PodAnswer, PodRecord, PodRequest } from "../../../../gateway/protocol/pod.js";
import type { GatewayControl, RuleChange, Supervisor } from "../../../../gateway/protocol/roles.js";
import { HarnessError } from "../../../errors.js";
import type { ToolResult } from "../../tool.js";
import { kubectlFailure, type PodLink } from "../kubectl.js";
import { GATEWAY_PROGRAM } from "../manifests/containers.js";
import { CONTAINER } from "../manifests/workload.js";

const RETRIES = 5;
const READ_TIMEOUT_MS = 60_000;

export class PodGateway implements GatewayControl {
  /** The sidecar writes the certificate to a volume that the sandbox mounts. */
  readonly caCertificate = undefined;
  readonly failed: Promise<HarnessError>;
  readonly #link: PodLink;
  readonly #records: RecordCopier;
  readonly #ending = new AbortController();
  readonly #following: Promise<void>;

  constructor(link: PodLink, supervisor: Supervisor) {
    this.#link = link;
    this.#records = new RecordCopier(supervisor);
    this.#following = this.#follow();
    this.failed = new Promise((resolve) => this.#following.catch(resolve));
  }

  async changeRules(change: RuleChange): Promise<void> {
    await this.#request({ method: "changeRules", change });
  }

  dialSandbox(): Promise<Duplex> {
    return Promise.reject(new HarnessError("unsupported", "A pod publishes no ports."));
  }

  /** Resolves once every record is copied. If the gateway has died, it copies what the log holds and then rejects. */
  async stop(): Promise<void> {
    const stopping = this.#request({ method: "stop" });
    const last = await stopping.catch(() => Number.POSITIVE_INFINITY);
    this.#ending.abort();
    await this.#following.catch(() => {});
    const lost = last === Number.POSITIVE_INFINITY;
    if (lost) await this.#read(AbortSignal.timeout(READ_TIMEOUT_MS), "--previous");
    for (let tries = lost ? 1 : RETRIES; tries > 0 && this.#records.seq < last; tries--) {
      await this.#read(AbortSignal.timeout(READ_TIMEOUT_MS));
    }
    this.#records.expect(await stopping);
  }

  /** `kubectl logs --follow` exits when its connection drops or the log is rotated, so it is restarted. */
  async #follow(): Promise<void> {
    const { signal } = this.#ending;
    for (let failures = 0; !signal.aborted; ) {
      const [before, began] = [this.#records.seq, Date.now()];
      const result = await this.#read(signal, "--follow");
      const worked = result.succeeded || this.#records.seq > before || Date.now() - began > READ_TIMEOUT_MS;
      failures = worked ? 0 : failures + 1;
      if (failures >= RETRIES && !signal.aborted) throw kubectlFailure("read the gateway's records", result);
      await sleep(1000, undefined, { signal }).catch(() => {});
    }
  }

  #read(signal: AbortSignal, ...flags: string[]): Promise<ToolResult> {
    return this.#link.kubectl.lines(this.#link.logs(CONTAINER.gateway, ...flags), signal, (line) =>
      this.#records.take(line),
    );
  }

  async #request(request: PodRequest): Promise<number> {
    const args = this.#link.exec(CONTAINER.gateway, [...GATEWAY_PROGRAM, "pod-request"], "--stdin");
    const ask = (): Promise<string> => this.#link.kubectl.run("reach the gateway", args, JSON.stringify(request));
    // Kubernetes may drop the last output of a process that exits. Requests are idempotent, so an empty answer is retried.
    const text = (await ask()) || (await ask()) || (await ask());
    const answer: PodAnswer = text ? JSON.parse(text) : { error: "it gave no answer" };
    if ("error" in answer) throw new HarnessError("gateway-failed", `The gateway failed: ${answer.error}`);
    return answer.seq;
  }
}

/** Copies the gateway's records into the audit log, once each and in order, however often the log is read. */
export class RecordCopier {
  /** The number of the last record copied. */
  seq = 0;
  readonly #supervisor: Pick<Supervisor, "record">;

  constructor(supervisor: Pick<Supervisor, "record">) {
    this.#supervisor = supervisor;
  }

  async take(line: string): Promise<void> {
    const record = recordIn(line);
    if (!record || record.seq <= this.seq) return;
    const { v: _v, time: _time, seq, ...entry } = record;
    this.expect(seq - 1);
    this.seq = seq;
    await this.#supervisor.record([entry]);
  }

  /** Throws unless all records up to `seq` have been copied. */
  expect(seq: number): void {
    if (this.seq >= seq) return;
    const message = `The gateway's records ${this.seq + 1} to ${seq} could not be read from its pod log.`;
    throw new HarnessError("audit-log-failed", message, {
      fix: "If the node rotated the log before it was read, raise the kubelet's containerLogMaxSize.",
    });
  }
}

/** Skips the gateway's diagnostics, and a line that a dropped connection cut short. */
function recordIn(line: string): PodRecord | undefined {
  try {
    const record = JSON.parse(line);
    return record.v === 1 && Number.isInteger(record.seq) ? record : undefined;
  } catch {
    return undefined;
  }
}
