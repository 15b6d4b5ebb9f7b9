/** A schema in one dialect: well-formed draft 2020-12, with every `$ref` a key of its document's `definitions`. */
export interface Node {
  $ref?: string
  type?: Array<string>
  title?: string
  description?: string
  default?: unknown
  examples?: Array<unknown>
  const?: unknown
  enum?: Array<unknown>
  format?: string
  pattern?: string
  minLength?: number
  maxLength?: number
  minimum?: number
  maximum?: number
  exclusiveMinimum?: number
  exclusiveMaximum?: number
  multipleOf?: number
  prefixItems?: Array<Node>
  items?: Node
  unevaluatedItems?: Node
  contains?: Node
  minContains?: number
  maxContains?: number
  minItems?: number
  maxItems?: number
  uniqueItems?: boolean
  properties?: Record<string, Node>
  required?: Array<string>
  additionalProperties?: Node
  unevaluatedProperties?: Node
  patternProperties?: Record<string, Node>
  propertyNames?: Node
  minProperties?: number
  maxProperties?: number
  dependentRequired?: Record<string, Array<string>>
  dependentSchemas?: Record<string, Node>
  allOf?: Array<Node>
  anyOf?: Array<Node>
  oneOf?: Array<Node>
  not?: Node
  if?: Node
  then?: Node
  else?: Node
}

export interface Document {
  readonly root: Node
  readonly definitions: ReadonlyMap<string, Node>
  /** Every property name that the schema declares or requires, at any depth. */
  readonly keys: ReadonlySet<string>
  /** Whether a short input could take long to validate. */
  readonly slow: boolean
  /** Why nothing can be validated against this schema. The offending part is cut out of the nodes. */
  readonly fault: string | undefined
}

/** The schemas `true` and `false`. They are compared by identity. */
export const anything: Node = {}
export const nothing: Node = { not: anything }

const annotations = new Set(["title", "description", "default", "examples"])

/** The keywords of a node that constrain a value. */
export const rulesOf = (node: Node): Array<string> => Object.keys(node).filter((key) => !annotations.has(key))

export const targetOf = (document: Document, node: Node): Node | undefined =>
  node.$ref === undefined ? undefined : document.definitions.get(node.$ref)

const combine =
  (keyword: "allOf" | "anyOf") =>
  (nodes: ReadonlyArray<Node>): Node => {
    const distinct = [...new Set(nodes)]
    return distinct.length > 1 ? { [keyword]: distinct } : (distinct[0] ?? anything)
  }

export const allOf: (nodes: ReadonlyArray<Node>) => Node = combine("allOf")
export const anyOf: (nodes: ReadonlyArray<Node>) => Node = combine("anyOf")
