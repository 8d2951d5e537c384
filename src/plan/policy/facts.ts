import { isAbsolute, join } from "node:path";
import { fileURLToPath } from "node:url";
import { ECOSYSTEMS } from "../../../gateway/policy/cooldown-rule.js";
import type { RegistryIndex } from "../../egress/list.js";
import { currentAccount, foldersOf } from "../../host/environment.js";
import { entryAt, expandHome, locatorFor, realPath } from "../../host/paths.js";
import type { LoadedSpec } from "../../spec/spec.js";
import { volumeOf } from "../../spec/values.js";
import type { CompanyPolicy } from "./policy.js";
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

/** The policy as it bears on one run. */
export interface PolicyFacts extends CompanyPolicy, Imposed {
  registries: RegistryIndex[];
  /** Real paths that the sandbox must not see. */
  forbiddenPaths: string[];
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
  return {
    ...policy,
    ...imposeOnRun(policy, spec, caller),
    registries: ECOSYSTEMS.flatMap((ecosystem) => (mirrors[ecosystem] ?? []).map((url) => ({ ecosystem, url }))),
    forbiddenPaths: forbiddenPathsOf(policy, spec, caller),
    checkoutFolder: join(realPath(join(foldersOf(caller.env).data, "checkouts")), spec.keepAs ?? caller.runId),
    localRepository: isAbsolute(local) ? realPath(local) : undefined,
  };
}

/** `~` stands for the account's home and for `$HOME`, so that changing the variable uncovers nothing. */
function forbiddenPathsOf({ forbiddenMounts = [] }: CompanyPolicy, spec: LoadedSpec, caller: PolicyCaller): string[] {
  const { home } = foldersOf(caller.env);
  const homes = [currentAccount().home ?? home, home];
  const engine = /^unix:\/\/(\/.*)/.exec(caller.env.DOCKER_HOST ?? "")?.slice(1) ?? [];
  const sources = (spec.volumes ?? []).map((volume) => realPath(locatorFor(caller)(volumeOf(volume).source)));
  const written = [
    ...forbiddenMounts,
    ...CONTROL_SOCKETS,
    ...engine,
    ...sources.filter((path) => entryAt(path)?.isSocket()),
  ];
  const paths = new Set(written.flatMap((path) => homes.map((each) => expandHome(path, each))));
  return [...new Set([...paths].map(realPath))];
}
