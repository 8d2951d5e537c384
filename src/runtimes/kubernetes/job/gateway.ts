import type { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type { PodAnswer, PodRequest } from "../../../../gateway/protocol/pod.js";
import type { GatewayControl, RuleChange, Supervisor } from "../../../../gateway/protocol/roles.js";
import { HarnessError } from "../../../errors.js";
import type { ToolResult } from "../../tool.js";
import { kubectlFailure } from "../kubectl.js";
import { GATEWAY_PROGRAM } from "../manifests/companions.js";
import { CONTAINER } from "../manifests/workload.js";
import type { PodLink } from "../pod-link.js";
import { RecordCopier } from "./records.js";

const RETRIES = 5;
const READ_TIMEOUT_MS = 60_000;

/** The sidecar, as the run sees it. */
export class PodGateway implements GatewayControl {
  /** The sidecar hands it to the sandbox itself. */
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

  /** Resolves once every record is home. From a gateway that is lost, it fetches what there is before it rejects. */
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

  /** A connection that is cut, or the rotation of the log, ends a read. */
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
    // Kubernetes may drop the last output of a process that exits, and each request can be repeated.
    const text = (await ask()) || (await ask()) || (await ask());
    const answer: PodAnswer = text ? JSON.parse(text) : { error: "it gave no answer" };
    if ("error" in answer) throw new HarnessError("gateway-failed", `The gateway failed: ${answer.error}`);
    return answer.seq;
  }
}
