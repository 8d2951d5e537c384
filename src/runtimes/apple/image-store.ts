import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import type { SoftwareContext } from "../../images/context.js";
import { repositoryOf } from "../../images/reference.js";
import type { ImageRecipe, ImageStore, StoredImage } from "../../images/store.js";
import type { ContainerCli } from "./container-cli.js";

/** Without it a pull fetches every platform of the image. */
const PLATFORM = `linux/${process.arch === "x64" ? "amd64" : process.arch}`;

export class AppleImages implements ImageStore {
  readonly #cli: ContainerCli;
  readonly #options: Pick<SoftwareContext, "signal" | "progress">;

  constructor(cli: ContainerCli, { signal, progress }: SoftwareContext) {
    this.#cli = cli;
    this.#options = { signal, progress };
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
      await this.#cli.call(
        ["build", "--progress", "plain", "--tag", tag, "--file", join(folder, dockerfile), ...buildArgs, folder],
        { ...this.#options, failure: `Cannot build ${tag}`, fix: "See the output above." },
      );
    } finally {
      rmSync(folder, { recursive: true, force: true });
    }
  }
}

function digestIn(inspection: string): string | undefined {
  try {
    return JSON.parse(inspection)[0].configuration.descriptor.digest.match(/^sha256:[0-9a-f]{64}$/)?.[0];
  } catch {
    return undefined;
  }
}
