// Sends a recorded batch's own requests to the simulator, and compares the states and the fields of its answers.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { startSimulator } from "restage/testing";
import { differences, learnShapes } from "./shapes.mjs";

const parse = ({ contentType, body }) =>
  (contentType === "application/json" ? [body] : body.trim().split("\n")).map((text) => JSON.parse(text));

/** A batch's states in order, each with the fields that are still null in it. */
function statesOf(values) {
  const batches = values.filter(({ object }) => object === "batch");
  const nulls = (batch) => Object.keys(batch).filter((field) => batch[field] === null);
  return [...new Set(batches.map((batch) => `${batch.status}: ${nulls(batch).sort()}`))];
}

/** Responses are compared with other recordings, of which there are enough to tell which fields are optional. */
const withoutResponse = (value) =>
  value.response ? { ...value, response: { ...value.response, body: value.response.body.object } } : value;

export async function checkBatch(path) {
  const { exchanges } = JSON.parse(readFileSync(path, "utf8"));
  const [upload, submit] = exchanges.map(({ request }) => request);
  const recorded = exchanges.flatMap(({ response }) => parse(response));
  const answering = Promise.withResolvers();
  await using sim = await startSimulator({ reply: { holdQueued: answering.promise } });
  const simulated = [];
  async function send(path, body, type = "application/json") {
    const init = {
      method: body ? "POST" : "GET",
      headers: { authorization: "Bearer any", "content-type": type },
      body,
    };
    const answer = await fetch(new URL(path, sim.url), init);
    assert.equal(answer.status, 200);
    simulated.push(...parse({ contentType: answer.headers.get("content-type"), body: await answer.text() }));
    return simulated.at(-1);
  }
  async function reach(id, status) {
    for (let polls = 0; polls < 1_000; polls++) if ((await send(`/v1/batches/${id}`)).status === status) return;
    assert.fail(`The batch never became ${status}.`);
  }

  const boundary = upload.body.slice(2, upload.body.indexOf("\r"));
  const file = await send(upload.path, upload.body, `multipart/form-data; boundary=${boundary}`);
  assert.equal(file.bytes, recorded[0].bytes);
  const { id } = await send(submit.path, JSON.stringify({ ...JSON.parse(submit.body), input_file_id: file.id }));
  await reach(id, "in_progress");
  answering.resolve();
  await reach(id, "completed");
  await send(`/v1/files/${simulated.at(-1).output_file_id}/content`);

  // The recording's polls happened to miss this state.
  assert.deepEqual(statesOf(simulated.filter(({ status }) => status !== "finalizing")), statesOf(recorded));
  assert.deepEqual(differences(simulated.map(withoutResponse), learnShapes(recorded.map(withoutResponse))), []);
  assert.equal(simulated.at(-1).response.body.service_tier, recorded.at(-1).response.body.service_tier);
}
