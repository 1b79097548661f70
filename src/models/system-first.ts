import type { Message } from "../protocol/transcript.js";

/** Several providers refuse a system message after the first turn, so there it goes as the user's. */
export function withSystemFirst(messages: Message[]): Message[] {
  const firstTurn = messages.findIndex(({ role }) => role !== "system");
  const isLate = (index: number) => firstTurn >= 0 && index > firstTurn;
  return messages.map((turn, index) => (turn.role === "system" && isLate(index) ? { ...turn, role: "user" } : turn));
}
