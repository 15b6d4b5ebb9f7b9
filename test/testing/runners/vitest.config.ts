import { defineConfig } from "vitest/config"

export default defineConfig({
  resolve: { tsconfigPaths: true },
  test: { include: ["test/testing/runners/inVitest.ts"], globalSetup: "test/setup.ts", testTimeout: 30_000 }
})
