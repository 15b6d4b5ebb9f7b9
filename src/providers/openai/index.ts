export * as OpenAiModel from "./OpenAiModel.ts"
