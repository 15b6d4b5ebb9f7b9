export * as LangChainModel from "./LangChainModel.ts"
