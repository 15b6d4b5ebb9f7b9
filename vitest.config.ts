import { defaultExclude, defineConfig } from "vitest/config"

export default defineConfig({
  resolve: { tsconfigPaths: true },
  test: {
    include: ["test/**/*.test.ts", "examples/**/*.test.ts"],
    // These need a server (npm run test:cluster), or a browser and a terminal (npm run test:display).
    exclude: [...defaultExclude, "test/cluster/**", "test/display/**"],
    // Importing Effect and the SDKs anew for each file would take most of the run.
    isolate: false,
    maxWorkers: 2,
    silent: "passed-only",
    globalSetup: "test/setup.ts",
    testTimeout: 30_000,
    hookTimeout: 30_000
  }
})
