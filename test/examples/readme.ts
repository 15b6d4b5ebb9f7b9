import { readFileSync } from "node:fs"

const readme = readFileSync(new URL("../../README.md", import.meta.url), "utf8")

const firstBlock = (language: string): string => {
  const block = new RegExp(`^\`\`\`${language}\\n(.+?)^\`\`\`$`, "ms").exec(readme)?.[1]
  if (block === undefined) throw new Error(`README.md has no ${language} block`)
  return block
}

/** The README's example, and what the README says that it prints. */
export const readmeExample = { code: firstBlock("ts"), output: firstBlock("text") }
