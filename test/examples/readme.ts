import { readFileSync } from "node:fs"

const readPage = (path: string): string => readFileSync(new URL(`../../${path}`, import.meta.url), "utf8")

/** Each `ts` block of a page, with the `text` block that follows it, which is what the page says that it prints. */
export const programsOf = (path: string): Array<{ code: string; output: string | undefined }> =>
  Array.from(readPage(path).matchAll(/^```ts\n(.+?)^```$(?:\n\n```text\n(.+?)^```$)?/gms), ([, code = "", output]) => ({
    code,
    output
  }))

export const readmeProgram = (using: string): { code: string; output: string } => {
  const { code, output } = programsOf("README.md").find(({ code }) => code.includes(using)) ?? {}
  if (code === undefined || output === undefined) throw new Error(`README.md shows no run of ${using}`)
  return { code, output }
}

/** The README's example of the Promise API. */
export const readmeExample = readmeProgram("createAgentServer")
