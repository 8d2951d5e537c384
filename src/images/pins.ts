import versions from "../../images/versions.json" with { type: "json" };
import { invalidInput } from "../errors.js";
import type { Environment } from "../host/environment.js";
import type { OwnPackage } from "../runtimes/plan.js";

export interface Pin {
  dockerfile: string;
  args: Record<string, string>;
  /** For an adapter: the agent that it is added to. */
  from?: string;
  /** The versions of Python that run it, for a host that has several. */
  python?: string;
  /** For an image that is built from source: the wheel to install on a host, where no package's code may run. */
  fromPypi?: Pin;
  /** Whether it is from the user's config, and so may be newer than this release. */
  isOwn?: boolean;
}

export const PINNED_BASE: string = versions.base;
/** The Node that is fetched for a host whose own is too old for an agent. */
export const PINNED_NODE: string = versions.node;
/** Nothing published after this moment is installed. It lies at least 7 days before the release. */
export const RESOLVE_BEFORE: string = versions.resolveBefore;

const PINS: ReadonlyMap<string, Pin> = new Map(Object.entries(versions.images));

const COOLDOWN_MS = 7 * 24 * 3600 * 1000;

/** The moment after which nothing that is published is installed for this pin. */
export function resolveBefore({ isOwn }: Pin): string {
  return isOwn ? new Date(Date.now() - COOLDOWN_MS).toISOString() : RESOLVE_BEFORE;
}

/** What every image that the product builds starts from. */
export function baseImage(env: Environment): string {
  return env.HARNESS_BASE_IMAGE?.trim() || PINNED_BASE;
}

export function pinOf(agent: string, own?: OwnPackage): Pin {
  const pin = own ? ownPin(own) : PINS.get(agent);
  if (pin) return pin;
  throw invalidInput(`There is no image for the agent "${agent}".`, `Choose one of ${[...PINS.keys()].join(", ")}.`);
}

/** The program that an agent's image adds. Undefined for an agent that needs none. */
export function programOf(agent: string): string | undefined {
  const pin = agent === "shell" ? undefined : PINS.get(agent);
  return pin && (pin.args.PROGRAM ?? agent);
}

function ownPin({ registry, name, version, program }: OwnPackage): Pin {
  const args = { PROGRAM: program, VERSION: version };
  if (registry === "npm") return { dockerfile: "npm-agent.Dockerfile", args: { ...args, PACKAGE: name }, isOwn: true };
  const { dockerfile, args: stock } = versions.images.mistral;
  return { dockerfile, args: { ...stock, ...args, PYTHON_PACKAGE: name }, isOwn: true };
}
