import { invalidInput } from "../errors.js";
import { VERSION } from "../host/package.js";

const REPOSITORY = /^([a-z0-9][a-z0-9.-]*(:\d+)?\/)?[a-z0-9][a-z0-9._-]*(\/[a-z0-9][a-z0-9._-]*)*$/;
const TAG = /^\w[\w.-]{0,127}$/;

export interface PublishedName {
  repository: string;
  tag: string;
}

/** Where an agent's image is published, given the values of HARNESS_REGISTRY and HARNESS_IMAGE_TAG. */
export function publishedName(agent: string, registry: string, version: string = VERSION): PublishedName {
  const repository = registry.toLowerCase().replace(/\/$/, "");
  if (!REPOSITORY.test(repository)) {
    throw invalidInput(
      "HARNESS_REGISTRY is not the name of a repository.",
      "Write it like ghcr.io/example/harness, with no scheme, login, tag or digest.",
    );
  }
  if (!TAG.test(version)) {
    throw invalidInput(
      "HARNESS_IMAGE_TAG is not a valid tag.",
      "Use up to 128 letters, digits, dots, dashes and underscores, as in 1.2.0.",
    );
  }
  return { repository, tag: agent === "pi" ? version : `${agent}-${version}` };
}
