export type { SessionStore, Turn } from "../protocol/session/turn.js";
export { type ByComplexityOptions, byComplexity, type Tier } from "./by-complexity.js";
export { type ChatPipelineOptions, chatPipeline } from "./chat-pipeline.js";
export {
  type ChatStage,
  type ChatStageContext,
  type ChatStageFunction,
  type ChatStageOptions,
  chatStage,
} from "./chat-stage.js";
export type { ChatNeeds } from "./model-stage.js";
export type { ChatInput, ChatMessage, ChatRequest, ChatResponse, ChatToolCall, Chunk, TurnType } from "./request.js";
export type { RouteDecision, Router } from "./router.js";
export { alignCache } from "./stages/align-cache.js";
export { type CachedToolsOptions, cachedTools } from "./stages/cached-tools.js";
export { type CompressOptions, compress } from "./stages/compress.js";
export { type DedupeOptions, dedupe } from "./stages/dedupe.js";
export { type HistoryBudgetOptions, historyBudget } from "./stages/history-budget.js";
export { type RetrieveOptions, retrieve } from "./stages/retrieve.js";
export { type Rule, rules } from "./stages/rules.js";
export { memoryStore } from "./stores/memory-store.js";
export { type EmbeddingsOptions, openaiEmbeddings } from "./stores/openai-embeddings.js";
export { type PgvectorOptions, type PgvectorStore, pgvectorStore } from "./stores/pgvector-store.js";
export type { PgPool } from "./stores/postgres.js";
export { type PostgresSessions, type PostgresSessionsOptions, postgresSessions } from "./stores/postgres-sessions.js";
export type { Embedder, Match, Retriever, StoredDocument, VectorStore } from "./stores/retriever.js";
export { memoryCache, type RedisClient, redisCache, type ToolCache } from "./stores/tool-cache.js";
export type { TokenCounter } from "./tokens.js";
