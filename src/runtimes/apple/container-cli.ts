import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { HarnessError } from "../../errors.js";
import type { Environment } from "../../host/environment.js";
import { findProgram } from "../../host/paths.js";
import {
  type ImageRecipe,
  type ImageStore,
  repositoryOf,
  type SoftwareContext,
  type StoredImage,
} from "../../images/store.js";
import type { DockerfileBuild } from "../plan.js";
import { complaintOf, runToolWithin, type ToolOptions } from "../tool.js";

export const CALL_TIMEOUT_MS = 60_000;
const PULL_OR_BUILD_TIMEOUT_MS = 3_600_000;

type CallOptions = Pick<ToolOptions, "signal" | "progress"> & { timeoutMs?: number };

/** Apple's `container` program. */
export class ContainerCli {
  readonly file: string;
  readonly env: Environment;

  constructor(env: Environment) {
    const file = findProgram("container", env);
    if (!file) {
      throw new HarnessError("unavailable", "Apple's container is not on PATH.", {
        fix: "Install it from https://github.com/apple/container, or use the Docker runtime.",
      });
    }
    this.file = file;
    this.env = env;
  }

  attempt(
    args: string[],
    { timeoutMs = CALL_TIMEOUT_MS, ...options }: CallOptions = {},
  ): ReturnType<typeof runToolWithin> {
    return runToolWithin(timeoutMs, this.file, args, { env: this.env, ...options });
  }

  /** The output of a call that must succeed. `failure` begins the error's message. */
  async call(
    args: string[],
    { failure, fix, ...options }: CallOptions & { failure: string; fix: string },
  ): Promise<string> {
    const result = await this.attempt(args, options);
    if (!result.succeeded) throw new HarnessError("unavailable", `${failure}: ${complaintOf(result)}`, { fix });
    return result.stdout;
  }
}

/** Without it a pull fetches every platform of the image. */
const PLATFORM = `linux/${process.arch === "x64" ? "amd64" : process.arch}`;

export class AppleImages implements ImageStore {
  readonly #cli: ContainerCli;
  readonly #options: CallOptions;

  constructor(cli: ContainerCli, { signal, progress }: SoftwareContext) {
    this.#cli = cli;
    this.#options = { signal, progress, timeoutMs: PULL_OR_BUILD_TIMEOUT_MS };
  }

  async inspect(image: string): Promise<StoredImage | undefined> {
    const result = await this.#cli.attempt(["image", "inspect", image], { signal: this.#options.signal });
    const digest = result.succeeded ? digestIn(result.stdout) : undefined;
    return digest ? { id: digest, repoDigests: [`${repositoryOf(image)}@${digest}`] } : undefined;
  }

  async pull(image: string): Promise<void> {
    await this.#cli.call(["image", "pull", "--platform", PLATFORM, image], {
      ...this.#options,
      failure: `Cannot pull ${image}`,
      fix: "Check the name, and log in with `container registry login`.",
    });
  }

  async build({ tag, dockerfile, context, args }: ImageRecipe): Promise<void> {
    const folder = mkdtempSync(join(tmpdir(), "harness-build-"));
    try {
      for (const [path, content] of Object.entries(context)) {
        mkdirSync(dirname(join(folder, path)), { recursive: true });
        writeFileSync(join(folder, path), content);
      }
      const buildArgs = Object.entries(args).flatMap(([name, value]) => ["--build-arg", `${name}=${value}`]);
      await this.buildFolder(tag, { file: join(folder, dockerfile), context: folder }, buildArgs);
    } finally {
      rmSync(folder, { recursive: true, force: true });
    }
  }

  async buildFolder(tag: string, { file, context }: DockerfileBuild, buildArgs: string[] = []): Promise<void> {
    await this.#cli.call(["build", "--progress", "plain", "--tag", tag, "--file", file, ...buildArgs, context], {
      ...this.#options,
      failure: `Cannot build ${tag}`,
      fix: "See the output above.",
    });
  }

  /** Only the image's shell can look, so an image without one seems empty. It also looks along the image's PATH. */
  async findFiles(image: string, paths: string[]): Promise<string[]> {
    const script = `for path; do { [ -e "$path" ] || command -v "\${path##*/}"; } >/dev/null && echo "$path"; done; :`;
    const args = ["run", "--rm", "--entrypoint", "/bin/sh", image, "-c", script, "sh", ...paths];
    const { stdout } = await this.#cli.attempt(args, { signal: this.#options.signal });
    return paths.filter((path) => stdout.split("\n").includes(path));
  }

  client(): { client: string; env: Environment } {
    return { client: this.#cli.file, env: this.#cli.env };
  }
}

function digestIn(inspection: string): string | undefined {
  try {
    return JSON.parse(inspection)[0].configuration.descriptor.digest.match(/^sha256:[0-9a-f]{64}$/)?.[0];
  } catch {
    return undefined;
  }
}
