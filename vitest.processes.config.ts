import { defineConfig } from "vitest/config"
import base, { killing } from "./vitest.config.ts"

export default defineConfig({ ...base, test: { ...base.test, include: killing, exclude: [], testTimeout: 60_000 } })
