// A stand-in for GitHub, made from its published descriptions: the GraphQL schema validates and executes each query, and
// the OpenAPI file routes each REST request. It is reached as a parent proxy, on loopback.
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import {
  buildSchema,
  execute,
  getNullableType,
  isAbstractType,
  isEnumType,
  isListType,
  isNonNullType,
  isScalarType,
  OverlappingFieldsCanBeMergedRule,
  parse,
  specifiedRules,
  validate,
} from "graphql";
import { newCertificate } from "../gateway/rig.js";
import { createRepositories, TOKEN } from "../git/host.js";
import { gitHandler } from "../lab/git-server.mjs";
import { outsideLab } from "../support/lab.js";
import { outputOf } from "../support/process.js";
import { scratchFolder } from "../support/scratch.js";

const CACHE = join(process.env.LAB_ROOT ?? "/tmp/harness-lab", "cache");
const STORAGE = "github-cloud.s3.amazonaws.com";
/** gh asks for the `state` of an issue and of a pull request under one name, which this rule forbids. */
const RULES = specifiedRules.filter((rule) => rule !== OverlappingFieldsCanBeMergedRule);

/** One file of an npm package. The whole of the OpenAPI one is over 400 MB. */
async function published(name: string, file: string): Promise<string> {
  const folder = join(CACHE, name.replace(/\W+/g, "-"));
  const unpack = `cd "$0" && tar -xzf "$(npm pack --silent "$1")" "package/$2" && mkdir -p "$3" && mv package "$3"`;
  if (!existsSync(join(folder, "package")))
    await outputOf(outsideLab(["sh", "-c", unpack, scratchFolder(), name, file, folder]));
  return readFileSync(join(folder, "package", file), "utf8");
}

export async function describedApi() {
  const schema = buildSchema(await published("@octokit/graphql-schema@16.0.0", "schema.graphql"), {
    assumeValid: true,
  });
  const { paths } = JSON.parse(await published("@octokit/openapi@24.0.0", "generated/api.github.com.json"));
  const operations = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, { operationId, responses }]) => ({
      ...{ operationId, path, method: method.toUpperCase(), status: Number(Object.keys(responses)[0]) },
      pattern: new RegExp(`^${path.replace(/\{(ref|path)\}$/, ".+").replace(/\{[^}]+\}/g, "[^/]+")}$`),
    })),
  );
  return { schema, operations };
}

/** The least that a field of this type may hold. */
function blankOf(type) {
  const inner = getNullableType(type);
  if (isListType(inner)) return [];
  if (!isNonNullType(type)) return inner.name.endsWith("Connection") ? {} : null;
  if (isEnumType(inner)) return inner.getValues()[0].name;
  if (isScalarType(inner))
    return { Int: 0, Float: 0, Boolean: false, DateTime: "2024-01-01T00:00:00Z" }[inner.name] ?? "";
  return {};
}

function createData() {
  const viewer = { __typename: "User", id: "U_1", login: "me" };
  const nodes = new Map();
  const add = (__typename: string, fields: object) => {
    const node = { __typename, id: `opaque${nodes.size}`, author: viewer, state: "OPEN", ...fields };
    return nodes.set(node.id, node).get(node.id);
  };
  const within = (repository, ...types) =>
    [...nodes.values()].filter((node) => node.repository === repository && types.includes(node.__typename));
  const addItem = (type: string, repository, fields: object) => {
    const number = within(repository, "Issue", "PullRequest").length + 1;
    const url = `https://github.com/${repository.nameWithOwner}/${type === "Issue" ? "issues" : "pull"}/${number}`;
    return add(type, { repository, number, url, ...fields });
  };
  const addPull = (repository, fields: object) =>
    addItem("PullRequest", repository, {
      ...{ headRepository: repository, headRepositoryOwner: repository.owner, baseRefName: "main" },
      ...{ mergeable: "MERGEABLE", mergeStateStatus: "CLEAN", ...fields },
    });
  for (const name of ["app", "other"]) {
    const numbered =
      (...types) =>
      ({ number }) =>
        within(repository, ...types).find((node) => node.number === number);
    const repository = add("Repository", {
      ...{ name, nameWithOwner: `acme/${name}`, owner: { __typename: "Organization", id: "O_1", login: "acme" } },
      ...{ defaultBranchRef: { name: "main" }, viewerPermission: "ADMIN", hasIssuesEnabled: true },
      ...{ issue: numbered("Issue"), pullRequest: numbered("PullRequest") },
      issueOrPullRequest: numbered("Issue", "PullRequest"),
      issues: () => ({ nodes: within(repository, "Issue") }),
      labels: { nodes: [{ id: "L_1", name: "bug" }] },
      pullRequests: ({ headRefName }) => ({
        nodes: within(repository, "PullRequest").filter((pull) => !headRefName || pull.headRefName === headRefName),
      }),
    });
    addItem("Issue", repository, { title: `A fault in ${name}`, body: "It breaks." });
    addPull(repository, { title: "Someone else's work", headRefName: "release" });
  }
  const root = {
    viewer,
    node: ({ id }) => nodes.get(id),
    repository: ({ owner, name }) => [...nodes.values()].find((node) => node.nameWithOwner === `${owner}/${name}`),
    createPullRequest: ({ input }) => ({ pullRequest: addPull(nodes.get(input.repositoryId), input) }),
    updatePullRequest: ({ input }) => ({ pullRequest: Object.assign(nodes.get(input.pullRequestId), input) }),
  };
  return root;
}

export async function startGitHub() {
  const [{ schema, operations }, rootValue] = [await describedApi(), createData()];
  const repositories = createRepositories(["acme/app", "acme/other"]);
  const serveGit = gitHandler({ root: repositories.root, password: TOKEN, storage: `https://${STORAGE}` });
  /** Each mutation, and each REST operation but a GET, that was carried out. */
  const writes: string[] = [];
  /** What GitHub's own schema found wrong with a query. */
  const errors: string[] = [];

  function fieldResolver(source, args, _context, { fieldName, parentType, returnType }) {
    const value = source[fieldName];
    if (parentType.name === "Mutation") writes.push(fieldName);
    if (value === undefined) return parentType.name === "Mutation" ? {} : blankOf(returnType);
    return typeof value === "function" ? value(args) : value;
  }
  const typeResolver = (value, _context, _info, type) =>
    value.__typename ?? (isAbstractType(type) && schema.getPossibleTypes(type)[0].name);

  async function answerApi(request): Promise<[number, unknown]> {
    const body = await text(request);
    if (!request.headers.authorization?.endsWith(` ${TOKEN}`)) return [401, { message: "Bad credentials" }];
    if (request.url === "/graphql") {
      const { query: source, variables: variableValues } = JSON.parse(body);
      const document = parse(source);
      const faults = validate(schema, document, RULES);
      const context = { schema, document, variableValues, rootValue, fieldResolver, typeResolver };
      const result = faults.length > 0 ? { errors: faults } : await execute(context);
      errors.push(...(result.errors ?? []).map(({ message }) => message));
      return [200, result];
    }
    const path = request.url.replace(/\?.*/, "");
    const operation = operations.find(({ method, pattern }) => method === request.method && pattern.test(path));
    if (operation && operation.method !== "GET") writes.push(operation.operationId);
    return operation ? [operation.status, { login: "me", node_id: "U_1" }] : [404, { message: "Not Found" }];
  }

  const keys = newCertificate(`DNS:github.com,DNS:*.github.com,DNS:${STORAGE}`);
  const site = createSecureServer(keys, async (request, response) => {
    if (["github.com", STORAGE].includes(request.headers.host)) return serveGit(request, response);
    const [status, body] = await answerApi(request);
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
  });
  const proxy = createServer().on("connect", (_request, socket) => {
    socket.on("error", () => {}).write("HTTP/1.1 200 OK\r\n\r\n");
    site.emit("connection", socket);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  return {
    ...{ ...repositories, writes, errors, certificate: keys.cert },
    proxy: `http://127.0.0.1:${proxy.address().port}`,
    [Symbol.dispose]: () => void proxy.close(),
  };
}
