export * as EffectAi from "./EffectAi.ts"
