/** `harness plan -o kubernetes`: manifests that run by themselves, and are fit for a repository. */
import { invalidInput } from "../errors.js";
import type { Environment } from "../host/environment.js";
import { imageNotices } from "../images/obtain.js";
import { checkUnattendedPod } from "../plan/pod.js";
import { RUNTIME_MODULES } from "../runtimes/modules.js";
import type { Manifests } from "../runtimes/runtime.js";
import { PERSONAL_GIT_FILES } from "../workspace/git-settings.js";
import type { Preview } from "./preview.js";

/** A shorter value turns up inside other text by chance. */
const DISTINCT_LENGTH = 8;

export async function manifestsOf(preview: Preview, env: Environment): Promise<Manifests & { notices: string[] }> {
  const { spec, facts, notices } = preview;
  const personal = Object.values(PERSONAL_GIT_FILES);
  const plan = { ...preview.plan, files: preview.plan.files.filter(({ path }) => !personal.includes(path)) };
  checkUnattendedPod(spec, facts, preview.agent);
  const manifests = (await RUNTIME_MODULES[plan.runtime]()).render?.(plan, env, secretVariablesOf(preview));
  if (!manifests) throw invalidInput(`The ${plan.runtime} runtime has no manifests.`);
  refuseDisclosure(manifests, preview);
  return { ...manifests, notices: [...notices, ...imageNotices(plan.software, env)] };
}

/** The variables that go into a Secret: those from env files or `${NAME}`, and the copies that an agent makes of them. */
function secretVariablesOf({ plan, writtenEnv, facts, mask }: Preview): Record<string, string> {
  const { secrets } = facts.egress.config;
  const hidden = Object.entries(facts.variables).filter(
    ([name, value]) => writtenEnv?.[name] !== value || mask.text(value) !== value,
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

/** The manifests show the command and the payloads in full, so these must hold nothing secret. */
function refuseDisclosure({ files }: Manifests, { plan, mask, facts }: Preview): void {
  for (const { name, value } of facts.egress.config.secrets) mask.hide(value, `\${${name}}`);
  const texts = [
    ...plan.main.argv.map((text) => ({ what: "The command or prompt", text })),
    ...files.map(({ path, content }) => ({ what: path, text: Buffer.from(content).toString() })),
  ];
  const found = texts.find(({ text }) => mask.text(text) !== text);
  if (!found) return;
  throw invalidInput(
    `${found.what} holds a secret, or a value from your environment, and the manifests would show it.`,
    "Write the value in the file, or pass it in spec.env, which goes into a Secret.",
  );
}
