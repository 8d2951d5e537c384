/**
 * GitHub's APIs can move refs, merge, and make repositories and gists, all without a push. Only the writes below pass.
 * A mutation names things by opaque ids, so GitHub is asked what each id is before the mutation is sent.
 */
import { GITHUB_API, type GitRefusal, notAllowed, notListed, readOnly } from "../../policy/git-request.js";
import type { Repository } from "../../policy/git-rule.js";
import { TLS_PORT } from "../../policy/index.js";
import { type Fields, fieldsOf } from "../../protocol/json-paths.js";
import { BodyError } from "../body.js";
import type { FilterRequest, FilterServices } from "../filter.js";
import { parseFields, readFields, sendFields } from "../json-body.js";
import type { RootField } from "./graphql.js";

type Verdict = GitRefusal | undefined;

/** For each mutation: the input that names what it changes, and then the other inputs that it may have. */
export const MUTATIONS = new Map<string, [subject: string, ...others: string[]]>([
  [
    "createPullRequest",
    ["repositoryId", "headRefName", "baseRefName", "title", "body", "draft", "maintainerCanModify"],
  ],
  ["updatePullRequest", ["pullRequestId", "title", "body", "labelIds", "assigneeIds", "milestoneId"]],
  ["markPullRequestReadyForReview", ["pullRequestId"]],
  ["convertPullRequestToDraft", ["pullRequestId"]],
  ["closePullRequest", ["pullRequestId"]],
  ["requestReviews", ["pullRequestId", "userIds", "botIds", "teamIds", "union"]],
  ["requestReviewsByLogin", ["pullRequestId", "userLogins", "botLogins", "teamSlugs", "union"]],
  ["addLabelsToLabelable", ["labelableId", "labelIds"]],
  ["removeLabelsFromLabelable", ["labelableId", "labelIds"]],
  ["replaceActorsForAssignable", ["assignableId", "actorIds", "actorLogins"]],
  ["addComment", ["subjectId", "body"]],
]);
const NEW_PULL_REQUEST_FIELDS = ["head", "base", "title", "body", "draft", "maintainer_can_modify"];
const GENERAL_QUERIES = ["__typename", "__type", "__schema", "rateLimit"];
const PROFILE_FIELDS = ["__typename", "id", "databaseId", "login", "name"];

/** Each may cost a request to GitHub. */
const MAX_ROOTS = 30;
const MAX_LOOKUP_BYTES = 65_536;
const LOOKUP = `query HarnessLookup($id: ID!) { node(id: $id) { __typename
  ... on Repository { nameWithOwner }
  ... on Issue { repository { nameWithOwner } }
  ... on PullRequest { repository { nameWithOwner } headRepository { nameWithOwner } headRefName } } }`;

/** A repository, issue or pull request that lies in an allowed repository. */
interface Subject {
  type: unknown;
  repository: Repository;
  /** Whether it is a pull request from a branch that may be pushed to. */
  isOwn: boolean;
}

export class GitHubApi {
  readonly #repositories: Repository[];
  readonly #services: FilterServices;

  constructor(repositories: Repository[], services: FilterServices) {
    this.#repositories = repositories;
    this.#services = services;
  }

  async checkNewPullRequest(request: FilterRequest, repository: Repository): Promise<Verdict> {
    const fields = await readFields(request.body);
    sendFields(request, fields);
    return checkKeys("a pull request", fields, NEW_PULL_REQUEST_FIELDS) ?? this.#checkHead(repository, fields.head);
  }

  async checkGraphql(request: FilterRequest): Promise<Verdict> {
    const { readOperation } = await import("./graphql.js");
    const { kind, roots, canonical } = readOperation(await readFields(request.body));
    if (roots.length > MAX_ROOTS) return notAllowed(`a GraphQL operation may start from at most ${MAX_ROOTS} fields`);
    if (kind !== "query" && kind !== "mutation") return notAllowed(`--git allows no GraphQL ${kind}`);
    if (kind === "mutation") request.note({ mutations: roots.map(({ name }) => name.slice(0, 100)) });
    for (const root of roots) {
      const refusal = await (kind === "query" ? this.#checkQuery(root, request) : this.#checkMutation(root, request));
      if (refusal) return refusal;
    }
    sendFields(request, canonical);
    return undefined;
  }

  /** Only where a query starts is checked. From there it can follow links out of the repository. */
  async #checkQuery({ name, arguments: given, selected }: RootField, request: FilterRequest): Promise<Verdict> {
    if (GENERAL_QUERIES.includes(name)) return undefined;
    if ((name === "viewer" || name === "user") && selected.every((field) => PROFILE_FIELDS.includes(field))) {
      return undefined;
    }
    const isListed =
      (name === "repository" && this.#find(`${textOf(given.owner)}/${textOf(given.name)}`)) ||
      (name === "search" && this.#isSearchWithin(textOf(given.query))) ||
      (name === "node" && (await this.#lookUp(given.id, request)));
    return isListed ? undefined : notListed(this.#repositories);
  }

  async #checkMutation({ name, arguments: given }: RootField, request: FilterRequest): Promise<Verdict> {
    const inputs = MUTATIONS.get(name);
    if (!inputs) return notAllowed(`--git does not allow ${name}; it allows opening and editing a pull request`);
    const input = fieldsOf(given.input);
    const refusal = checkKeys(name, given, ["input"]) ?? checkKeys(name, input, [...inputs, "clientMutationId"]);
    if (refusal) return refusal;
    const subject = await this.#lookUp(input[inputs[0]], request);
    if (!subject) return notListed(this.#repositories);
    const { type, repository, isOwn } = subject;
    request.note({ repository: repository.name });
    if (repository.globs.length === 0) return readOnly(repository);
    if (name === "createPullRequest") return this.#checkHead(repository, input.headRefName);
    if (isOwn || (name === "addComment" && type === "Issue")) return undefined;
    return notAllowed(`${name} is allowed only on a pull request from a branch that may be pushed to`);
  }

  /** `head` is a branch, or `OWNER:BRANCH` for one in a fork. */
  #checkHead(base: Repository, head: unknown): Verdict {
    const [, owner, branch = ""] = /^(?:([\w-]+):)?(.*)$/s.exec(textOf(head)) ?? [];
    const sources = owner
      ? this.#repositories.filter(({ path }) => path.startsWith(`${owner.toLowerCase()}/`))
      : [base];
    if (sources.some((source) => source.mayPush(branch))) return undefined;
    return { reason: "ref-not-listed", why: "a pull request must come from a branch that may be pushed to" };
  }

  #isSearchWithin(query: string): boolean {
    const scopes = [...query.matchAll(/(-?)\b(repo|org|user|owner):([^\s()]*)/gi)];
    return scopes.length > 0 && scopes.every(([, not, key, value]) => !not && key === "repo" && this.#find(value));
  }

  #find(nameWithOwner: unknown): Repository | undefined {
    return this.#repositories.find(({ path }) => path === textOf(nameWithOwner).toLowerCase());
  }

  async #lookUp(id: unknown, { headers }: FilterRequest): Promise<Subject | undefined> {
    if (typeof id !== "string") return undefined;
    const login = headers.list.filter(([name]) => name.toLowerCase() === "authorization");
    const { status, body } = await this.#services.fetch({
      target: { host: GITHUB_API, port: TLS_PORT, isAddress: false },
      isSecure: true,
      method: "POST",
      path: "/graphql",
      headers: [...login, ["User-Agent", "harness"], ["Content-Type", "application/json"]],
      body: Buffer.from(JSON.stringify({ query: LOOKUP, variables: { id } })),
      maxBytes: MAX_LOOKUP_BYTES,
    });
    if (status !== 200) throw new BodyError("unreadable-body", `asked what an id names, GitHub answered ${status}`);
    const node = fieldsOf(fieldsOf(parseFields(body).data).node);
    const repository = this.#find(fieldsOf(node.repository ?? node).nameWithOwner);
    const isOwn = this.#find(fieldsOf(node.headRepository).nameWithOwner)?.mayPush(textOf(node.headRefName)) ?? false;
    return repository && { type: node.__typename, repository, isOwn };
  }
}

function checkKeys(subject: string, fields: Fields, allowed: string[]): Verdict {
  const other = Object.keys(fields).find((key) => !allowed.includes(key));
  return other === undefined ? undefined : notAllowed(`--git does not allow ${subject} with ${other}`);
}

function textOf(value: unknown): string {
  return typeof value === "string" ? value : "";
}
