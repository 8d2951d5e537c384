/** Has the Dev Containers CLI build an image. It is only ever asked to build, and only from a checked definition. */
import { mkdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { HarnessError } from "../../errors.js";
import { packagePath } from "../../host/package.js";
import { isWithin } from "../../host/paths.js";
import { printable } from "../../host/quoting.js";
import type { Devcontainer, DevcontainerFile, DockerfileBuild } from "../../runtimes/plan.js";
import { runTool } from "../../runtimes/tool.js";
import type { ImageStore, SoftwareContext } from "../store.js";

/** A definition can read any variable of the CLI through `${localEnv:NAME}`, so the CLI gets only what a build needs. */
const NEEDED_VARIABLES =
  /^(PATH|HOME|DOCKER_(HOST|CONTEXT|CONFIG|CERT_PATH|TLS|TLS_VERIFY|BUILDKIT)|BUILDX_BUILDER|(HTTPS?|NO)_PROXY|NODE_EXTRA_CA_CERTS|SSL_CERT_FILE|XDG_RUNTIME_DIR|DBUS_SESSION_BUS_ADDRESS)$/i;

interface Request {
  tag: string;
  devcontainer: Devcontainer;
  dockerfile?: DockerfileBuild;
  /** Real paths to leave out, since a local feature copies its whole folder into the image. */
  hidden: string[];
  /** An empty folder. The CLI writes a lockfile beside the definition, so it works on a copy. */
  scratch: string;
}

export async function buildDevcontainer(request: Request, store: ImageStore, context: SoftwareContext): Promise<void> {
  const { tag, devcontainer, dockerfile, hidden, scratch } = request;
  const { folder, files, settings } = devcontainer;
  const project = join(scratch, "project");
  const copy = join(project, ".devcontainer");
  const config = join(copy, devcontainer.subfolder, "devcontainer.json");
  mkdirSync(dirname(config), { recursive: true });
  for (const file of files) {
    if (!hidden.some((path) => isWithin(path, join(folder, file.path)))) writeInto(copy, file);
  }
  rmSync(config, { force: true });
  const build = dockerfile && {
    dockerfile: dockerfile.file,
    context: dockerfile.context,
    ...devcontainer.buildSettings,
  };
  writeFileSync(config, JSON.stringify({ ...settings, build }));

  const { client, env } = store.client();
  const variables = Object.entries(devcontainer.variables);
  const built = variables.length > 0 ? `${tag}-base` : tag;
  const args = ["build", "--workspace-folder", project, "--config", config, "--image-name", built];
  const needed = Object.entries(env).filter(([name]) => NEEDED_VARIABLES.test(name));
  const { succeeded } = await runTool(
    process.execPath,
    [packagePath("dist/devcontainer/devcontainer.js"), ...args, "--docker-path", client],
    {
      env: { ...Object.fromEntries(needed), TMPDIR: scratch },
      cwd: scratch,
      signal: context.signal,
      progress: context.progress,
    },
  );
  if (!succeeded) {
    throw new HarnessError("unavailable", "The Dev Containers CLI could not build the image.", {
      fix: "See its output above.",
    });
  }
  if (built === tag) return;
  const lines = variables.map(([name, value]) => `ENV ${name}=${value}`);
  const Dockerfile = [`FROM ${built}`, ...lines].join("\n");
  await store.build({ tag, dockerfile: "Dockerfile", context: { Dockerfile }, args: {} });
}

function writeInto(folder: string, file: DevcontainerFile): void {
  const target = join(folder, file.path);
  mkdirSync(dirname(target), { recursive: true });
  if ("link" in file) symlinkSync(file.link, target);
  else writeFileSync(target, file.content, { encoding: "latin1", mode: file.mode });
}

const UNUSED_BY_SANDBOX = /^(privileged|capAdd|securityOpt|mounts|entrypoint|\w+Command)$/;

/** A feature asks for privileges, mounts and commands in a label of the image, which no sandbox heeds. */
export function leftOutOfFeatures(labels: Record<string, string> = {}): string[] {
  try {
    const features: Record<string, unknown>[] = [JSON.parse(labels["devcontainer.metadata"] ?? "[]")].flat();
    return features.flatMap(({ id = "the base image", ...asked }) => {
      const keys = Object.keys(asked).filter((key) => UNUSED_BY_SANDBOX.test(key) && asked[key]);
      return keys.length > 0 ? [printable(`${id} (${keys.join(", ")})`)] : [];
    });
  } catch {
    // Any image can set the label, to anything.
    return [];
  }
}
