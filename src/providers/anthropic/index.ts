export * as AnthropicModel from "./AnthropicModel.ts"
