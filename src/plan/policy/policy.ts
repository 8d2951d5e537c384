/**
 * A company's policy: a ceiling on every run of this machine. It holds against flags, variables, files and library
 * calls. It does not hold against someone who can change its file, or harness itself.
 */
import { type Ceiling, POLICY_FILE } from "../../../gateway/policy/spec.js";
import { HarnessError } from "../../errors.js";

/** What the file says besides its hosts, under the names that a `RunSpec` has for the same things. */
export interface PolicySettings {
  cooldown?: string;
  cooldownExcept?: string[];
  npmRegistries?: string[];
  pypiRegistries?: string[];
  cratesRegistries?: string[];
  maxUpload?: string[];
  upstreamProxy?: string;
  noProxy?: string[];
  allowGatewayNetwork?: boolean;
  draft?: boolean;
  /** Absolute, or starting with `~`. */
  forbiddenMounts?: string[];
  allowBuilds?: boolean;
  memory?: number | string;
  cpus?: number;
  maxProcesses?: number;
  timeoutMs?: number;
  maxTokens?: number;
  budgetUsd?: number;
  prices?: string[];
  meter?: string[];
  imageRegistry?: string;
  imageTag?: string;
  baseImage?: string;
  podImage?: string;
  logFolder?: string;
  otlp?: string;
  otlpHeaders?: string[];
  signKey?: string;
}

export interface CompanyPolicy extends PolicySettings {
  /** Of the file's bytes. */
  sha256: string;
  ceiling: Ceiling;
}

/** `clause` completes "The policy FILE ...". */
export function policySays(clause: string): string {
  return `The policy ${POLICY_FILE} ${clause}.`;
}

export function deniedByPolicy(clause: string, fix = "Only whoever keeps that file can change it."): HarnessError {
  return new HarnessError("denied-by-policy", policySays(clause), { fix });
}
