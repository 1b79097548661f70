import type { RoundRequest } from "../round.js";
import { withAlternatingRoles } from "./roles.js";
import { portableSchema } from "./schema.js";

const OPENAI_MODEL = /(^|[/:])(gpt-\d|o\d)/;
const OPENAI_HOST = /\.openai\.(azure\.)?com$/;

/**
 * Servers of open models put a request through a chat template and a grammar, which take less than OpenAI does. This
 * gives a request that they all take, unless the model's name or the host shows that it goes to OpenAI.
 */
export function portableRequest(request: RoundRequest, baseURL: string): RoundRequest {
  if (OPENAI_MODEL.test(request.model) || OPENAI_HOST.test(URL.parse(baseURL)?.hostname ?? "")) return request;
  return {
    ...request,
    messages: withAlternatingRoles(request),
    functions: request.functions.map((tool) => ({ ...tool, parameters: portableSchema(tool.parameters) })),
    jsonSchema: request.jsonSchema && portableSchema(request.jsonSchema),
  };
}
