/** The environment variables that send `openai()` models to a simulator, with no real key. */
export function simulatorSettings({ url }: { url: string }, apiKey = "restage-simulator"): Record<string, string> {
  return { OPENAI_BASE_URL: url, OPENAI_API_KEY: apiKey };
}
