// Checks the code blocks and links of the pages that it is given, or of the whole manual.
import { spawnSync } from "node:child_process"
import { existsSync, writeFileSync } from "node:fs"
import { join, resolve } from "node:path"
import { flattenDiagnosticMessage } from "typescript/sync"
import { type Block, blocksOf, brokenLinksOf, pages } from "./manual.ts"
import { inEmptyFolder, report, root, withCompiler } from "./project.ts"

/** For each language that a block may have, what is wrong with its text. */
const languages: Readonly<Record<string, (code: string) => string | undefined>> = {
  ts: (code) => /@ts-(ignore|nocheck|expect-error)/.exec(code)?.[0].concat(" hides code from the type check"),
  sh: (code) => {
    const { error, status, stderr } = spawnSync("bash", ["-n"], { input: code, encoding: "utf8" })
    return status === 0 ? undefined : (error?.message ?? stderr.trim())
  },
  json: (code) => {
    try {
      return void JSON.parse(code)
    } catch (error) {
      return String(error)
    }
  },
  text: () => undefined,
  // The tests in test/cluster give it to nginx.
  nginx: () => undefined,
  mermaid: () => undefined
}

const textFaults = ({ code, line, page, tag }: Block): Array<string> => {
  const fault = Object.hasOwn(languages, tag)
    ? languages[tag]?.(code)
    : `a block's tag must be one of ${Object.keys(languages).join(", ")}, not "${tag}"`
  return fault === undefined ? [] : [`${page}:${line}: ${fault}`]
}

const typeFaults = (blocks: ReadonlyArray<Block>): Array<string> =>
  inEmptyFolder((folder) => {
    const modules = blocks.map((block, at) => ({ ...block, file: join(folder, `${at}.ts`) }))
    for (const { code, file } of modules) writeFileSync(file, code)
    return withCompiler(folder, ({ program }) =>
      modules.flatMap(({ code, file, line, page }) =>
        [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)].map((error) => {
          const at = line + code.slice(0, error.pos).split("\n").length
          return `${page}:${at}: TS${error.code}: ${flattenDiagnosticMessage(error, "\n")}`
        })
      )
    )
  })

/** A block that augments a module would change the types of all the others, so it is compiled alone. */
const compilationsOf = (blocks: ReadonlyArray<Block>): Array<ReadonlyArray<Block>> => {
  const augmenting = blocks.filter(({ code }) => code.includes("declare module"))
  return [blocks.filter((block) => !augmenting.includes(block)), ...augmenting.map((block) => [block])]
}

const chosen = process.argv.length > 2 ? process.argv.slice(2) : pages
const found = chosen.filter((page) => existsSync(resolve(root, page)))
const blocks = found.flatMap(blocksOf)

report(
  [
    ...chosen.filter((page) => !found.includes(page)).map((page) => `${page}: there is no such page`),
    ...found.flatMap(brokenLinksOf),
    ...blocks.flatMap(textFaults),
    ...compilationsOf(blocks.filter(({ tag }) => tag === "ts")).flatMap(typeFaults)
  ],
  `The links and all ${blocks.length} code blocks are sound.`
)
