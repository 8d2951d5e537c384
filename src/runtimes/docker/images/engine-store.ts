import { createHash, randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { delimiter } from "node:path";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import type Dockerode from "dockerode";
import { HarnessError } from "../../../errors.js";
import type { Environment } from "../../../host/environment.js";
import { packagePath } from "../../../host/package.js";
import { findProgram } from "../../../host/paths.js";
import { baseImage } from "../../../images/pins.js";
import type { ImageRecipe, ImageStore, SoftwareContext, StoredImage } from "../../../images/store.js";
import type { DockerfileBuild } from "../../plan.js";
import { complaintOf, runTool } from "../../tool.js";
import { hasFile, packArchive } from "../engine/archive.js";
import { overProxies, proxyVariables } from "../engine/client-config.js";
import { type Engine, engineMessage, tolerating } from "../engine/engine.js";
import { nameInRun, runLabels } from "../labels.js";
import { removeContainer } from "../remove.js";
import { allLogins, loginFor, registryOf } from "./logins.js";

/** Enough to keep a name from being read as a path or query of the API. The engine judges the rest. */
const IMAGE_NAME = /^(?!.*\.\.)[\w[][\w.:/@[\]-]*$/;

interface ProgressLine {
  stream?: string;
  status?: string;
  id?: string;
  /** Has numbers in each tick of a download. */
  progressDetail?: { current?: number };
  errorDetail?: { message?: string };
  /** Podman may send only this. */
  error?: string;
}

/** The engine's images, pulled and built with the user's logins and proxies. */
export class EngineStore implements ImageStore {
  readonly #engine: Engine;
  readonly #context: SoftwareContext;

  constructor(engine: Engine, context: SoftwareContext) {
    this.#engine = engine;
    this.#context = context;
  }

  async inspect(image: string): Promise<StoredImage | undefined> {
    if (!IMAGE_NAME.test(image)) {
      throw new HarnessError("invalid-input", `"${image}" is not the name of an image.`, {
        fix: "Write it as NAME, NAME:TAG or NAME@DIGEST.",
      });
    }
    const found = await tolerating([404], this.#engine.docker.getImage(image).inspect());
    if (!found) return undefined;
    const { Id: id, RepoDigests, Config } = found;
    const path = Config?.Env?.find((variable) => variable.startsWith("PATH="))?.slice("PATH=".length);
    const hasOnBuild = Boolean(Config?.OnBuild?.length);
    return { id, repoDigests: RepoDigests ?? [], path, labels: Config?.Labels ?? {}, hasOnBuild };
  }

  /** The container never starts. Its labels have it removed if this process dies first. */
  async findFiles(image: string, paths: string[]): Promise<string[]> {
    const id = randomUUID();
    const settings = { Image: image, Entrypoint: ["none"], Labels: runLabels(id), HostConfig: { NetworkMode: "none" } };
    const container = await this.#engine.createContainer(nameInRun(id, undefined), settings);
    try {
      const found = await Promise.all(paths.map((path) => hasFile(container, path)));
      return paths.filter((_, index) => found[index]);
    } finally {
      await removeContainer(container);
    }
  }

  client(): { client: string; env: Environment } {
    const { env } = this.#context;
    const name = this.#engine.traits.podman ? "podman" : "docker";
    // npm puts a project's own node_modules/.bin, which a sandbox can write, on PATH.
    const PATH = env.PATH?.split(delimiter)
      .filter((folder) => !folder.includes("node_modules"))
      .join(delimiter);
    const client = findProgram(name, { PATH }) ?? findProgram("docker", { PATH });
    if (client) return { client, env: { ...env, PATH } };
    throw new HarnessError("unavailable", `Building the project's image needs ${name}, which is not on PATH.`, {
      fix: "Install it, or build the image elsewhere and name it with --image.",
    });
  }

  async buildFolder(tag: string, { file, context }: DockerfileBuild): Promise<void> {
    const { client, env } = this.client();
    const { signal, progress } = this.#context;
    const built = await runTool(client, ["build", "--tag", tag, "--file", file, context], { env, signal, progress });
    if (built.succeeded) return;
    throw new HarnessError("unavailable", `Cannot build ${tag}: ${complaintOf(built)}`, {
      fix: "See the output above.",
    });
  }

  async pull(image: string): Promise<void> {
    const authconfig = await loginFor(registryOf(image), this.#engine.config, this.#context);
    const pulling = this.#engine.docker.pull(image, { authconfig, abortSignal: this.#context.signal });
    await this.#follow(pulling, `pull ${image}`, "Check the name, and run `docker login` if the image is private.");
  }

  async build(recipe: ImageRecipe): Promise<void> {
    const { docker, config, endpoint } = this.#engine;
    const archive = await packArchive(Object.entries(recipe.context).map(([name, content]) => ({ name, content })));
    const building = docker.buildImage(Readable.from([archive]), {
      t: recipe.tag,
      dockerfile: recipe.dockerfile,
      buildargs: overProxies(proxyVariables(config, endpoint.address), recipe.args),
      registryconfig: (await allLogins(config, this.#context)) as Dockerode.RegistryConfig,
      forcerm: true,
      abortSignal: this.#context.signal,
    });
    const fix = "If the base image cannot be pulled from here, name a mirror of it in HARNESS_BASE_IMAGE.";
    await this.#follow(building, `build ${recipe.tag}`, fix);
  }

  /** A failure arrives as a line of a stream whose status was 200, which dockerode's own reader takes for success. */
  async #follow(call: Promise<NodeJS.ReadableStream>, step: string, fix: string): Promise<void> {
    try {
      // The connection may be cut after a failed step has left the loop. That error needs a listener.
      const lines = createInterface({ input: await call }).on("error", () => {});
      for await (const text of lines) {
        const line: ProgressLine = JSON.parse(text.trim() || "{}");
        const error = line.errorDetail?.message ?? line.error;
        if (error) throw new Error(error);
        if (line.stream) this.#context.progress.write(line.stream);
        if (line.status && line.progressDetail?.current === undefined)
          this.#context.progress.write(`${line.id ? `${line.id}: ` : ""}${line.status}\n`);
      }
    } catch (cause) {
      this.#context.signal.throwIfAborted();
      const loss = await this.#engine.loss();
      throw loss ?? new HarnessError("unavailable", `Cannot ${step}: ${engineMessage(cause)}`, { fix, cause });
    }
  }
}

const DOCKERFILE = "Dockerfile.gateway";
const BUNDLE = "dist/gateway.cjs";

/** Builds the gateway's image on first use. Its tag is the hash of all that goes into it. */
export async function obtainGatewayImage(store: ImageStore, { env, notify }: SoftwareContext): Promise<string> {
  const context = Object.fromEntries([DOCKERFILE, BUNDLE].map((file) => [file, readFileSync(packagePath(file))]));
  const base = baseImage(env);
  const hash = createHash("sha256").update(base);
  for (const content of Object.values(context)) hash.update(content);
  const tag = `harness-gateway:${hash.digest("hex").slice(0, 16)}`;
  if (!(await store.inspect(tag))) {
    notify("Building the gateway's image. This happens once for each version.");
    await store.build({ tag, dockerfile: DOCKERFILE, context, args: { BASE_IMAGE: base } });
  }
  return tag;
}
