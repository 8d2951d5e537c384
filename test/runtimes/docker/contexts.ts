import { createHash } from "node:crypto";

/** The files that `docker context create` leaves in DOCKER_CONFIG. */
export function context(name: string, Host: string, ca?: Buffer) {
  const id = createHash("sha256").update(name).digest("hex");
  return {
    [`contexts/meta/${id}/meta.json`]: JSON.stringify({ Name: name, Endpoints: { docker: { Host } } }),
    ...(ca && { [`contexts/tls/${id}/docker/ca.pem`]: ca }),
  };
}
