import { isAbsolute, join } from "node:path";
import { fileURLToPath } from "node:url";
import { ECOSYSTEMS } from "../../../gateway/policy/cooldown-rule.js";
import type { RegistryIndex } from "../../egress/list.js";
import { currentAccount, foldersOf } from "../../host/environment.js";
import { entryAt, expandHome, isWithin, locatorFor, realPath } from "../../host/paths.js";
import type { LoadedSpec } from "../../spec/spec.js";
import { volumeOf } from "../../spec/values.js";
import { type CompanyPolicy, deniedByPolicy } from "./policy.js";
import { type Imposed, imposeOnRun, type PolicyCaller } from "./settings.js";

/** Through a socket in one of these, a sandbox could start a program outside itself. */
const CONTROL_SOCKETS: readonly string[] = [
  ...[
    "/run/docker.sock",
    "/var/run/docker.sock",
    "/run/containerd",
    "/run/podman",
    "~/.docker/run",
    "~/.docker/desktop",
  ],
  ...["/run/dbus", "/run/systemd", "/run/user"],
];

/** The policy, with what it means for one run. */
export interface PolicyFacts extends CompanyPolicy, Imposed {
  registries: RegistryIndex[];
  /** Real paths that the sandbox must not see. */
  forbiddenPaths: string[];
  /** The real paths of `forbiddenMounts` and of the signing key. No file of these is copied into a sandbox. */
  privatePaths: string[];
  /** The real path of the folder that a workflow's clone would be in. */
  checkoutFolder: string;
  /** The real path of a workflow's source, if that is on this machine. */
  localRepository?: string;
}

export function policyFacts(
  found: CompanyPolicy | undefined,
  spec: LoadedSpec,
  caller: PolicyCaller,
): PolicyFacts | undefined {
  if (!found) return undefined;
  const policy = spec.mountsOnlyScratch ? { ...found, draft: false } : found;
  const mirrors = { npm: policy.npmRegistries, pypi: policy.pypiRegistries, crates: policy.cratesRegistries };
  const repository = spec.seed?.repository?.repo ?? "";
  const local = /^file:/i.test(repository) ? fileURLToPath(repository) : repository;
  const privatePaths = realPathsOf([policy.forbiddenMounts ?? [], policy.signKey ?? []].flat(), caller);
  refuseCopies(privatePaths, spec, caller);
  return {
    ...policy,
    ...imposeOnRun(policy, spec, caller),
    registries: ECOSYSTEMS.flatMap((ecosystem) => (mirrors[ecosystem] ?? []).map((url) => ({ ecosystem, url }))),
    forbiddenPaths: forbiddenPathsOf(policy, spec, caller),
    privatePaths,
    checkoutFolder: join(realPath(join(foldersOf(caller.env).data, "checkouts")), spec.keepAs ?? caller.runId),
    localRepository: isAbsolute(local) ? realPath(local) : undefined,
  };
}

/** These files reach the sandbox without a mount, so the check of the plan does not see them. */
function refuseCopies(privatePaths: string[], spec: LoadedSpec, caller: PolicyCaller): void {
  const copied = [spec.envFiles, spec.payloadFiles, spec.agent?.attachments].flatMap((files) => files ?? []);
  for (const file of copied.map(locatorFor(caller))) {
    const path = privatePaths.find((one) => isWithin(one, realPath(file)));
    if (path) throw deniedByPolicy(`keeps ${path} out of every sandbox`, `Leave ${file} out.`);
  }
}

function forbiddenPathsOf({ forbiddenMounts = [] }: CompanyPolicy, spec: LoadedSpec, caller: PolicyCaller): string[] {
  const engine = /^unix:\/\/(\/.*)/.exec(caller.env.DOCKER_HOST ?? "")?.slice(1) ?? [];
  const sources = (spec.volumes ?? []).map((volume) => realPath(locatorFor(caller)(volumeOf(volume).source)));
  const sockets = sources.filter((path) => entryAt(path)?.isSocket());
  return realPathsOf([...forbiddenMounts, ...CONTROL_SOCKETS, ...engine, ...sockets], caller);
}

/** `~` stands for the account's home and for `$HOME`, so that changing the variable uncovers nothing. */
function realPathsOf(written: string[], { env }: PolicyCaller): string[] {
  const { home } = foldersOf(env);
  const homes = [currentAccount().home ?? home, home];
  const paths = new Set(written.flatMap((path) => homes.map((each) => expandHome(path, each))));
  return [...new Set([...paths].map(realPath))];
}
