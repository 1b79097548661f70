import { expect, test } from "vitest";
import { findReaders, refTo } from "../../src/models/find-model.js";
import { openai } from "../../src/models/index.js";

const withKey = (apiKey, name = "m", baseURL = "http://127.0.0.1:9/v1") => openai(name, { apiKey, baseURL });
const made = refTo(withKey("north"), 0, "salt");
const readers = (models, picked?) => findReaders(models, made, picked).map(({ model }) => models.indexOf(model));

test("a response is read with the key that made it, wherever that now stands and whatever the model is now called", () => {
  expect(readers([withKey("south"), withKey("north")])).toEqual([1]);
  expect(readers([withKey("south"), withKey("north", "renamed")])).toEqual([1]);
  expect(readers([withKey("north", "m", "http://127.0.0.1:8/v1")])).toEqual([]);
});

test("after keys are rotated, each of the run's own accounts is tried, and no other tenant's", () => {
  const models = [withKey("south 2"), withKey("north 2"), withKey("north 2", "small"), withKey("tenant")];

  expect(readers(models, models.slice(0, 3))).toEqual([0, 1]);
  expect(readers(models, [models[1]])).toEqual([1]);
  expect(readers(models)).toEqual([]);
  expect(readers([withKey("south 2", "small"), withKey("north 2")])).toEqual([1]);
});
