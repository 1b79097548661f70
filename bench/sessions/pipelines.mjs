import { chatPipeline, historyBudget } from "restage/chat";
import { model } from "../contenders/restage/pipelines.mjs";

const saved = new Map();

/** Stands in for a database, and costs no time. Only the worker reads it. */
const store = {
  async save(session, turns, tags) {
    const kept = saved.getOrInsert(session, { turns: [], tags });
    for (const turn of turns) kept.turns[turn.number] = turn;
  },
  read: async (session) => saved.get(session),
  find: async (session, messageId) => saved.get(session)?.turns.find(({ id }) => id === messageId),
  delete: async (session) => void saved.delete(session),
};

const options = { version: "1", model, system: "Be brief." };
/** It is full after about 20 turns. */
const stages = [historyBudget({ tokens: 3_000 })];

export const chats = {
  plain: chatPipeline("plain", options),
  inTemporal: chatPipeline("inTemporal", { ...options, stages }),
  inStore: chatPipeline("inStore", { ...options, stages, store }),
};
