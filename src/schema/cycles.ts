import { maxDepth, type Node } from "./json.ts"

const maxChecks = 200_000

interface Cost {
  readonly height: number
  readonly checks: number
}

const endless: Cost = { height: Infinity, checks: Infinity }

/** Cuts references that lead on, or multiply, without entering the value. Says whether there were any. */
export const cutRunaways = (definitions: ReadonlyMap<string, Node>): boolean => {
  const costs = new Map<Node, Cost>()
  let cut = false
  const costOf = (node: Node, depth: number): Cost => {
    const known = costs.get(node)
    if (known) return known
    costs.set(node, endless)
    const { allOf, anyOf, oneOf, not, dependentSchemas = {} } = node
    const below = [allOf, anyOf, oneOf, not, node.if, node.then, node.else, Object.values(dependentSchemas)]
      .flat()
      .flatMap((child) => (child ? costOf(child, depth + 1) : []))
    const target = node.$ref === undefined ? undefined : definitions.get(node.$ref)
    if (target) {
      const cost = depth > maxDepth ? endless : costOf(target, depth + 1)
      if (cost.height <= maxDepth && cost.checks <= maxChecks) below.push(cost)
      else {
        delete node.$ref
        cut = true
      }
    }
    const cost = {
      height: below.reduce((tallest, { height }) => Math.max(tallest, height), 0) + 1,
      checks: below.reduce((sum, { checks }) => sum + checks, 1)
    }
    costs.set(node, cost)
    return cost
  }
  for (const node of definitions.values()) costOf(node, 0)
  return cut
}
