/** Finds the engine as the docker CLI does: DOCKER_HOST, then DOCKER_CONTEXT, then the current context. */
import { createHash } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { HarnessError } from "../../../errors.js";
import type { Environment } from "../../../host/environment.js";
import { type ClientConfig, configFolder, readSettings } from "./client-config.js";

const DEFAULT_SOCKET = "/var/run/docker.sock";

export type Endpoint = { address: string } & (
  | { kind: "socket"; path: string }
  | { kind: "tcp"; host: string; port: number; tls: TlsSettings | undefined }
);

interface TlsSettings {
  ca: Buffer | undefined;
  cert: Buffer | undefined;
  key: Buffer | undefined;
  rejectUnauthorized: boolean;
}

interface ContextSettings {
  Endpoints?: { docker?: { Host?: string; SkipTLSVerify?: boolean } };
}

export function findEndpoint(env: Environment, config: ClientConfig): Endpoint {
  const host = env.DOCKER_HOST?.trim();
  const context = host ? "default" : env.DOCKER_CONTEXT || config.currentContext || "default";
  if (context !== "default") return endpointOfContext(context, configFolder(env));
  const verify = Boolean(env.DOCKER_TLS_VERIFY);
  const tls = verify || env.DOCKER_TLS ? readTls(env.DOCKER_CERT_PATH || configFolder(env), verify) : undefined;
  return parseEndpoint(host || `unix://${DEFAULT_SOCKET}`, tls);
}

function endpointOfContext(name: string, folder: string): Endpoint {
  const id = createHash("sha256").update(name).digest("hex");
  const docker = readSettings<ContextSettings>(join(folder, "contexts/meta", id, "meta.json"))?.Endpoints?.docker;
  if (!docker?.Host) {
    throw new HarnessError("unavailable", `There is no Docker context named "${name}".`, {
      fix: "Choose one of those that `docker context ls` shows.",
    });
  }
  const tlsFolder = join(folder, "contexts/tls", id, "docker");
  const usesTls = docker.SkipTLSVerify || existsSync(tlsFolder);
  return parseEndpoint(docker.Host, usesTls ? readTls(tlsFolder, !docker.SkipTLSVerify) : undefined);
}

function readTls(folder: string, rejectUnauthorized: boolean): TlsSettings {
  const read = (name: string): Buffer | undefined =>
    existsSync(join(folder, name)) ? readFileSync(join(folder, name)) : undefined;
  return { ca: read("ca.pem"), cert: read("cert.pem"), key: read("key.pem"), rejectUnauthorized };
}

function parseEndpoint(address: string, tls: TlsSettings | undefined): Endpoint {
  const [, scheme = "tcp", rest = ""] = /^(?:(\w+):\/\/)?(.*)$/s.exec(address) ?? [];
  if (scheme === "unix") return { kind: "socket", address, path: rest || DEFAULT_SOCKET };
  if (scheme === "ssh") {
    throw new HarnessError("unavailable", "The Docker engine is reached over ssh://, which harness does not use.", {
      fix: "Run harness on the engine's machine: the workspace is mounted from there.",
    });
  }
  const tcpAddress = `tcp://${rest.replace(/^(?=[:/]|$)/, "localhost")}`;
  if (scheme !== "tcp" || !URL.canParse(tcpAddress)) {
    throw new HarnessError("unavailable", `"${address}" is not the address of a Docker engine.`, {
      fix: "Set DOCKER_HOST to unix://PATH or tcp://HOST:PORT.",
    });
  }
  const url = new URL(tcpAddress);
  const host = url.hostname.replace(/^\[|\]$/g, "");
  return { kind: "tcp", address, host, port: Number(url.port || (tls ? 2376 : 2375)), tls };
}
