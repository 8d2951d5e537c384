import type { Environment } from "../../host/environment.js";
import type { Runtime } from "../runtime.js";
import { readClientConfig } from "./engine/client-config.js";
import { findEndpoint } from "./engine/endpoint.js";
import { ping, readTraits } from "./engine/handshake.js";

/** Connects to the Docker or Podman engine that the docker CLI would use. dockerode is loaded only if one answers. */
export async function connect(env: Environment): Promise<Runtime> {
  const config = readClientConfig(env);
  const endpoint = findEndpoint(env, config);
  const greeting = await ping(endpoint);
  const [traits, { runtimeOn }] = await Promise.all([readTraits(endpoint, greeting), import("./engine-runtime.js")]);
  return runtimeOn(endpoint, traits, config);
}
