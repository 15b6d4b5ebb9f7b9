import { defineConfig } from "vitest/config"
import base from "./vitest.config.ts"

export default defineConfig({
  ...base,
  test: { ...base.test, include: ["test/display/**/*.test.ts"], exclude: [], testTimeout: 60_000, hookTimeout: 60_000 }
})
