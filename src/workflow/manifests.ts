/** `harness plan -o kubernetes`: manifests that run by themselves, and are fit for a repository. */
import { invalidInput } from "../errors.js";
import type { Environment } from "../host/environment.js";
import { imageNotices } from "../images/obtain.js";
import { checkUnattendedPod } from "../plan/pod.js";
import { controllerOf, suppliesOf } from "../runtimes/kubernetes/manifests/objects.js";
import {
  carriedFiles,
  type Manifest,
  namedWorkload,
  secretsOf,
  type Workload,
} from "../runtimes/kubernetes/manifests/workload.js";
import { clusterPlan, imagesFor } from "../runtimes/kubernetes/supported.js";
import type { Preview } from "./preview.js";

/** A shorter value turns up inside other text by chance. */
const DISTINCT_LENGTH = 8;

export interface Manifests {
  objects: Manifest[];
  /** What the user must create. */
  secrets: { name: string; keys: string[] }[];
  notices: string[];
}

export function manifestsOf(preview: Preview, env: Environment): Manifests {
  checkUnattendedPod(preview.spec, preview.facts);
  const plan = clusterPlan(preview.plan);
  const workload = namedWorkload(plan, imagesFor(plan, env), secretVariablesOf(preview));
  refuseDisclosure(workload, preview);
  return {
    objects: [...suppliesOf(workload), controllerOf(workload)],
    secrets: secretsOf(workload).map(({ name, values }) => ({ name, keys: Object.keys(values) })),
    notices: [...preview.notices, ...imageNotices(plan.software, env)],
  };
}

/** All that the file does not spell out: what env files hold, what `${NAME}` filled in, and an agent's copies of those. */
function secretVariablesOf({ plan, writtenEnv, facts, concealer }: Preview): Record<string, string> {
  const { secrets } = facts.egress.config;
  const hidden = Object.entries(facts.variables).filter(
    ([name, value]) => writtenEnv?.[name] !== value || concealer.text(value) !== value,
  );
  const entries = Object.entries(plan.main.env).flatMap(([name, value]) => {
    const secret = secrets.find(({ placeholder }) => value.includes(placeholder));
    if (secret?.placeholder === value) return [];
    if (secret) {
      // The user's own Secret would give the sandbox the real value.
      throw invalidInput(`The variable ${name} holds the secret ${secret.name}.`, `Use ${secret.name} itself instead.`);
    }
    const same = hidden.filter(([, other]) => other === value).map(([key]) => key);
    const key = same.includes(name) ? name : value.length >= DISTINCT_LENGTH && same[0];
    return key ? [[name, key]] : [];
  });
  return Object.fromEntries(entries);
}

/** A command and a payload are printed as they are. */
function refuseDisclosure(workload: Workload, { concealer, facts }: Preview): void {
  for (const { name, value } of facts.egress.config.secrets) concealer.hide(value, `\${${name}}`);
  const texts = [
    ...workload.plan.main.argv.map((text) => ({ what: "The command or prompt", text })),
    ...carriedFiles(workload).map(({ path, content }) => ({ what: path, text: Buffer.from(content).toString() })),
  ];
  const found = texts.find(({ text }) => concealer.text(text) !== text);
  if (!found) return;
  throw invalidInput(
    `${found.what} holds a secret, or a value from your environment, and the manifests would show it.`,
    "Write the value in the file, or pass it in spec.env, which goes into a Secret.",
  );
}
