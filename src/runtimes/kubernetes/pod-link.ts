import type { Kubectl } from "./kubectl.js";

/** The ways into one pod, as kubectl's arguments. */
export class PodLink {
  readonly kubectl: Kubectl;
  readonly #pod: string;

  constructor(kubectl: Kubectl, pod: string) {
    this.kubectl = kubectl;
    this.#pod = pod;
  }

  attach(container: string, ...flags: string[]): string[] {
    return ["attach", this.#pod, `--container=${container}`, "--stdin", "--quiet", ...flags];
  }

  exec(container: string, command: string[], ...flags: string[]): string[] {
    return ["exec", this.#pod, `--container=${container}`, ...flags, "--", ...command];
  }

  logs(container: string, ...flags: string[]): string[] {
    return ["logs", this.#pod, `--container=${container}`, ...flags];
  }
}
