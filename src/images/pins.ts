import versions from "../../images/versions.json" with { type: "json" };
import { invalidInput } from "../errors.js";
import type { Environment } from "../host/environment.js";

export interface Pin {
  dockerfile: string;
  args: Record<string, string>;
  /** For an adapter: the agent that it is added to. */
  from?: string;
}

export const PINNED_BASE: string = versions.base;
/** The Node that is fetched for a host whose own is too old for an agent. */
export const PINNED_NODE: string = versions.node;
/** Nothing published after this moment is installed. It lies at least 7 days before the release. */
export const RESOLVE_BEFORE: string = versions.resolveBefore;

const PINS: ReadonlyMap<string, Pin> = new Map(Object.entries(versions.images));

/** What every image that the product builds starts from. */
export function baseImage(env: Environment): string {
  return env.HARNESS_BASE_IMAGE?.trim() || PINNED_BASE;
}

export function pinOf(agent: string): Pin {
  const pin = PINS.get(agent);
  if (pin) return pin;
  throw invalidInput(`There is no image for the agent "${agent}".`, `Choose one of ${[...PINS.keys()].join(", ")}.`);
}

/** The program that an agent's image adds. Undefined for an agent that needs none. */
export function programOf(agent: string): string | undefined {
  const pin = agent === "shell" ? undefined : PINS.get(agent);
  return pin && (pin.args.PROGRAM ?? agent);
}
