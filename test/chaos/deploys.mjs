// What changes from one deploy to the next, in every version. Deploys are numbered from 1.

const north = { name: "gpt-5.4", apiKey: "key-north" };
/** Only its key tells it from `north`. */
const south = { name: "gpt-5.4", apiKey: "key-south" };
const west = { name: "gpt-5.2", apiKey: "key-west" };

const tenants = { name: "gpt-5.4", apiKey: async ({ tags }) => `key-of-${tags.tenant}` };

/** Every deploy reverses each list of models, and rewords the system prompt of each stage that is `edited`. */
const MODEL_STAGES = {
  outline: { models: [{ name: "gpt-5.4-mini", apiKey: "key-north", mode: "poll" }] },
  essay: { models: [north, south], edited: true },
  sort: { models: [north, south] },
  act: { models: [north], edited: true },
  note: { models: [north, west] },
  "chat:model": { models: [north, south] },
  quote: { models: [north], edited: true },
  receipt: { models: [north, west] },
  assist: { models: [north] },
  revise: { models: [north, west], edited: true },
  redo: { models: [north, west] },
  close: { models: [north] },
  confirm: { models: [tenants] },
  summary: { models: [north] },
};

export function settingsOf(stage, deploy) {
  const { models, edited } = MODEL_STAGES[stage];
  return { system: `Edition ${edited ? deploy : 1}.`, models: deploy % 2 ? models : models.toReversed() };
}

/** Equal for two deploys if a rerun may take the stage's answer from one to the other. */
export function requestOf(stage, deploy) {
  // A charge needs the quote, so it is given something new when that is asked for again.
  const asker = stage === "charge" ? "quote" : stage;
  if (!(asker in MODEL_STAGES)) return "";
  const { system, models } = settingsOf(asker, deploy);
  return `${system} ${models[0].name}`;
}
