/** Reads a GraphQL request into the fields that it starts from. No schema is needed for that. */
import {
  type ASTNode,
  type DocumentNode,
  type FieldNode,
  Kind,
  type NameNode,
  parse,
  print,
  visit,
} from "graphql/language/index.js";
import { valueFromASTUntyped } from "graphql/utilities/valueFromASTUntyped.js";
import { type Fields, isFields } from "../../protocol/json-paths.js";
import { BodyError } from "../body.js";

const MAX_TOKENS = 10_000;
/** In steps through the syntax tree, of which a nested field takes three. Printing slows sharply with depth. */
const MAX_DEPTH = 120;

export interface Operation {
  kind: string;
  roots: RootField[];
  /** What to send: the request as it was read here, so that the server cannot read it in another way. */
  canonical: Fields;
}

export interface RootField {
  name: string;
  /** With variables filled in. */
  arguments: Fields;
  /** The names of its own fields. A fragment is `...`. */
  selected: string[];
}

/** Throws `BodyError` unless the request is one operation that starts from plain fields. */
export function readOperation({ query, variables: given }: Fields): Operation {
  if (typeof query !== "string" || !isFields(given ?? {}))
    throw unreadable("needs a query, and variables in an object");
  const document = readDocument(query);
  const [operation, ...others] = document.definitions.filter(({ kind }) => kind !== Kind.FRAGMENT_DEFINITION);
  if (operation?.kind !== Kind.OPERATION_DEFINITION || others.length > 0) throw unreadable("must hold one operation");

  const definitions = operation.variableDefinitions ?? [];
  refuseRepeats(definitions.map(({ variable }) => variable));
  const variables: Fields = Object.create(null);
  for (const { variable, defaultValue } of definitions) {
    const name = variable.name.value;
    if (isFields(given) && Object.hasOwn(given, name)) variables[name] = given[name];
    else if (defaultValue) variables[name] = valueFromASTUntyped(defaultValue);
  }
  const roots = operation.selectionSet.selections.map((selection) => {
    if (selection.kind !== Kind.FIELD) throw unreadable("must not start from a fragment");
    return rootOf(selection, variables);
  });
  return { kind: operation.operation, roots, canonical: { query: print(document), variables } };
}

function readDocument(query: string): DocumentNode {
  let document: DocumentNode;
  try {
    document = parse(query, { noLocation: true, maxTokens: MAX_TOKENS });
  } catch {
    throw unreadable(`is not valid, or has over ${MAX_TOKENS} tokens`);
  }
  return visit(document, {
    enter(node: ASTNode, _key, _parent, path) {
      if (path.length > MAX_DEPTH) throw unreadable("is nested too deeply");
      if (node.kind === Kind.FIELD) refuseRepeats(node.arguments ?? []);
      if (node.kind === Kind.OBJECT) refuseRepeats(node.fields);
      // Parsers have differed on where a block string ends.
      return node.kind === Kind.STRING && node.block ? { ...node, block: false } : undefined;
    },
  });
}

function rootOf(field: FieldNode, variables: Fields): RootField {
  const given = (field.arguments ?? []).map(({ name, value }) => [name.value, valueFromASTUntyped(value, variables)]);
  const selections = field.selectionSet?.selections ?? [];
  return {
    name: field.name.value,
    arguments: Object.fromEntries(given),
    selected: selections.map((selection) => (selection.kind === Kind.FIELD ? selection.name.value : "...")),
  };
}

/** A server might take the first where this takes the last. */
function refuseRepeats(named: readonly { name: NameNode }[]): void {
  if (new Set(named.map(({ name }) => name.value)).size < named.length) throw unreadable("gives a name twice");
}

function unreadable(what: string): BodyError {
  return new BodyError("unreadable-body", `the GraphQL request ${what}`);
}
