import { readFileSync } from "node:fs"
import { expect, it } from "vitest"

const read = (path: string) => readFileSync(new URL(`../../${path}`, import.meta.url), "utf8")

const published: Record<string, string> = JSON.parse(read("package.json")).exports

it("publishes each module of the root as an entry point of its own", () => {
  const modules = [...read("src/index.ts").matchAll(/export \* as (\w+) from "\.\/(.+)\.ts"/g)]

  expect(modules).not.toEqual([])
  expect(published).toMatchObject(Object.fromEntries(modules.map(([, name, at]) => [`./${name}`, `./dist/${at}.js`])))
})

it("gives tests and examples exactly the entry points that users get", () => {
  const sources = Object.entries(published)
    .filter(([entry]) => entry !== "./package.json")
    .map(([entry, file]) => [entry.replace(".", "effect-troupe"), [file.replace(/^\.\/dist(.+)\.js$/, "./src$1.ts")]])

  expect(JSON.parse(read("tsconfig.json")).compilerOptions.paths).toEqual(Object.fromEntries(sources))
})
