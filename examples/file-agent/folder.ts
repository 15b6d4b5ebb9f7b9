/**
 * Files under one folder, and nothing outside it. Paths are checked just before they are used, so this holds against
 * any caller, but not against another local process that swaps a folder for a link at that moment.
 */
import { constants } from "node:fs"
import * as fs from "node:fs/promises"
import { dirname, isAbsolute, join, relative, resolve, sep } from "node:path"

const maxBytes = 2 ** 20

const explanations = new Map([
  ["ENOENT", "it does not exist"],
  ["EISDIR", "it is a folder"],
  ["ENOTDIR", "a file stands where the path needs a folder"],
  ["EACCES", "permission is denied"]
])

const codeOf = (error: unknown): string | undefined =>
  error instanceof Error && "code" in error ? String(error.code) : undefined

const isInside = (root: string, path: string): boolean => {
  const way = relative(root, path)
  return way.split(sep)[0] !== ".." && !isAbsolute(way)
}

/** Follows a path one name at a time, so that every link is checked, even for a file that does not exist yet. */
const locate = async (root: string, path: string): Promise<string> => {
  if (isAbsolute(path)) throw new Error("the path must be relative to the agent's folder")
  if (!isInside(root, resolve(root, path))) throw new Error("it is outside the agent's folder")
  let place = root
  for (const name of relative(root, resolve(root, path)).split(sep)) {
    place = join(place, name)
    const stats = await fs.lstat(place).catch((error) => (codeOf(error) === "ENOENT" ? null : Promise.reject(error)))
    if (!stats?.isSymbolicLink()) continue
    const target = await fs.realpath(place).catch(() => undefined)
    if (target === undefined || !isInside(root, target)) {
      throw new Error("it goes through a link that is broken or leaves the agent's folder")
    }
    place = target
  }
  return place
}

/** Opens only a regular file: a named pipe would block for ever. */
const withFile = async <A>(place: string, flags: number, use: (file: fs.FileHandle) => Promise<A>): Promise<A> => {
  const file = await fs.open(place, flags | constants.O_NOFOLLOW | constants.O_NONBLOCK)
  try {
    if (!(await file.stat()).isFile()) throw new Error("it is not a regular file")
    return await use(file)
  } finally {
    await file.close()
  }
}

const readText = async (file: fs.FileHandle): Promise<string> => {
  const { size } = await file.stat()
  if (size > maxBytes) throw new Error(`it has ${size} bytes, and the limit is ${maxBytes}`)
  return file.readFile("utf8")
}

export interface Folder {
  read(path: string): Promise<string>
  write(path: string, content: string): Promise<void>
  /** Sorted names. Those of folders end in a slash. */
  list(path: string): Promise<Array<string>>
}

export const openFolder = async (folder: string): Promise<Folder> => {
  const root = await fs.realpath(folder)
  if (!(await fs.stat(root)).isDirectory()) throw new Error(`${folder} is not a folder`)

  const at = <A>(verb: string, path: string, act: (place: string) => Promise<A>): Promise<A> =>
    locate(root, path)
      .then(act)
      .catch((cause: Error) => {
        // Node's own messages would tell the caller where the folder is.
        const code = codeOf(cause)
        const why = code === undefined ? cause.message : (explanations.get(code) ?? code)
        throw new Error(`cannot ${verb} ${JSON.stringify(path)}: ${why}`, { cause })
      })

  return {
    read: (path) => at("read", path, (place) => withFile(place, constants.O_RDONLY, readText)),
    write: (path, content) =>
      at("write", path, async (place) => {
        await fs.mkdir(dirname(place), { recursive: true })
        const flags = constants.O_WRONLY | constants.O_CREAT | constants.O_TRUNC
        await withFile(place, flags, (file) => file.writeFile(content))
      }),
    list: (path) =>
      at("list", path, async (place) => {
        const entries = await fs.readdir(place, { withFileTypes: true })
        return entries.map((entry) => (entry.isDirectory() ? `${entry.name}/` : entry.name)).sort()
      })
  }
}
