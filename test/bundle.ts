import { mkdtemp, readFile } from "node:fs/promises"
import { join, resolve } from "node:path"
import { fileURLToPath, pathToFileURL } from "node:url"
import { build, type Plugin } from "esbuild"
import { inject } from "vitest"

export const root = fileURLToPath(new URL("..", import.meta.url))

const bundles = new Map<string, Promise<string>>()

const otherProgram = /new URL\("([^"]+\.ts)", import\.meta\.url\)/g

/** Each module keeps its own `import.meta.url`, and a TypeScript program that it locates is bundled too. */
const keepLocations: Plugin = {
  name: "keep-locations",
  setup(bundler) {
    bundler.onLoad({ filter: /\.ts$/ }, async ({ path }) => {
      const url = pathToFileURL(path)
      let contents = await readFile(path, "utf8")
      for (const [written, relative = ""] of contents.matchAll(otherProgram)) {
        const bundled = pathToFileURL(await bundle(fileURLToPath(new URL(relative, url))))
        contents = contents.replace(written, () => `new URL(${JSON.stringify(bundled)})`)
      }
      return { loader: "ts", contents: contents.replaceAll("import.meta.url", () => JSON.stringify(url)) }
    })
  }
}

/** Packages other than Effect and this one are loaded by Node, as they are for a user. */
const leavePackages: Plugin = {
  name: "leave-packages",
  setup(bundler) {
    bundler.onResolve({ filter: /^[^./]/ }, ({ kind, path }) =>
      kind === "entry-point" || /^@?effect(-troupe)?(\/|$)/.test(path) ? undefined : { external: true }
    )
  }
}

const make = async (source: string): Promise<string> => {
  const outdir = await mkdtemp(join(inject("bundles"), "program-"))
  await build({
    absWorkingDir: root,
    entryPoints: { main: source },
    outdir,
    outExtension: { ".js": ".mjs" },
    bundle: true,
    splitting: true,
    format: "esm",
    platform: "node",
    target: `node${process.versions.node}`,
    logLevel: "silent",
    plugins: [keepLocations, leavePackages]
  })
  return join(outdir, "main.mjs")
}

/** The path of a program's bundle, which plain `node` starts quickly. It is made on first use, from today's sources. */
export const bundle = (program: string): Promise<string> => {
  const source = resolve(root, program)
  const made = bundles.get(source) ?? make(source)
  bundles.set(source, made)
  return made
}
