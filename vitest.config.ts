import { defaultExclude, defineConfig } from "vitest/config"

/** These start and kill dozens of processes, which is slow (npm run test:processes). */
export const killing = ["test/a2a/processes.test.ts", "test/durable/crash.test.ts"]

export default defineConfig({
  resolve: { tsconfigPaths: true },
  test: {
    include: ["test/**/*.test.ts", "examples/**/*.test.ts"],
    // The last two need a server (npm run test:cluster), or a browser and a terminal (npm run test:display).
    exclude: [...defaultExclude, ...killing, "test/cluster/**", "test/display/**"],
    // Importing Effect and the SDKs anew for each file would take most of the run.
    isolate: false,
    maxWorkers: 2,
    silent: "passed-only",
    globalSetup: "test/setup.ts",
    testTimeout: 30_000,
    hookTimeout: 30_000
  }
})
