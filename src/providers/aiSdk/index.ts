export * as AiSdkModel from "./AiSdkModel.ts"
