export const PROMISES = {
  ends: "no run is lost or stuck",
  output: "every output is right",
  text: "every watcher's text equals the answer",
  order: "events come in order",
  saved: "no saved response is created again",
  window: "only a kill, pause or outage loses an id",
  sigterm: "SIGTERM ends a worker and never pays twice",
  steady: "no worker exits by itself, or makes Node print a warning",
  stops: "nothing keeps generating for a run that has ended",
  promptly: "a cancel or a terminate soon reaches the provider and the user's code",
  leases: "every lease ends, and none is listed as a run",
  account: "a response is read and cancelled with the key that made it",
  reuse: "a second run pays for no answer that it could keep",
  fresh: "a rerun keeps no answer to a request that has changed",
  once: "each effect takes place once, under a key of its own",
  finished: "a rerun runs no finished stage or tool again",
  undo: "a run that fails or is cancelled undoes its work once, and the next does it anew",
  consent: "no effect takes place without a yes to that very call",
  answers: "an answer counts for its own question only, once",
  turn: "a message id gives one turn, however often it is sent",
  sequence: "a session has one order, which its senders and the model both see",
  paired: "a conversation has no tool call without its result",
  kept: "a session keeps what each turn did, a stopped one's too",
  summary: "each cut is summarised once",
};

export interface Violation {
  promise: keyof typeof PROMISES;
  /** A run's id, or a worker's name. */
  subject: string;
  detail: string;
}

/** Turns descriptions of what went wrong into violations. */
export const broken = (promise: Violation["promise"], subject: string, details: Iterable<string>): Violation[] =>
  [...details].map((detail) => ({ promise, subject, detail }));
