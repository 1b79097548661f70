import { LRUCache } from "lru-cache";

/** Where `cachedTools` keeps results. Keys are hashes, so they reveal neither arguments nor scope. */
export interface ToolCache {
  get(key: string): Promise<string | undefined>;
  set(key: string, value: string, ttlMs: number): Promise<void>;
}

/** A cache in this process. Past either limit, the entries that were used longest ago go. */
export function memoryCache({ maxEntries = 10_000, maxCharacters = 32_000_000 } = {}): ToolCache {
  const entries = new LRUCache<string, string>({
    max: maxEntries,
    maxSize: maxCharacters,
    sizeCalculation: (value) => value.length + 1,
  });
  return {
    get: async (key) => entries.get(key),
    set: async (key, value, ttl) => void entries.set(key, value, { ttl }),
  };
}

/** The part of a client from the `redis` package that the cache uses. */
export interface RedisClient {
  get(key: string): Promise<string | null>;
  pSetEx(key: string, milliseconds: number, value: string): Promise<unknown>;
}

/** A cache in Redis or Valkey, which workers share. Connecting and closing the client is up to its owner. */
export function redisCache(client: RedisClient, { prefix = "restage:tool:" } = {}): ToolCache {
  return {
    get: async (key) => (await client.get(prefix + key)) ?? undefined,
    set: async (key, value, ttlMs) => void (await client.pSetEx(prefix + key, ttlMs, value)),
  };
}
