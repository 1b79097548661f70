import { approvalStage, llmStage, openai, stage, tool } from "restage";
import { expect } from "vitest";
import { z } from "zod";
import { type Rig, test } from "../support/rig.js";
import { collect, ofKind } from "../support/watch.js";
import { define, openApproval } from "./scenario.js";

/** Completes a run of `before`, saying yes to whatever it asks. Then deploys `after`, and starts a rerun. */
async function rerunAfterDeploy(rig: Rig, before, after) {
  const worker = await rig.serve([before]);
  const run = await rig.client.start("p", null);
  for await (const event of run.events()) {
    if (event.kind === "stage:approval-requested") await run.answer(event.approvalId, true);
  }
  await run.result();
  await worker.stop();
  await rig.serve([after]);
  return run.rerun();
}

const reusedIn = ({ stages }) => Object.keys(stages).filter((id) => stages[id].reused);

test("a new version's rerun asks the model and the person again when their questions changed", async ({ rig }) => {
  const version = (number, field, model, question) => {
    const output = z.object({ [field]: z.number() });
    const price = llmStage("price", { model: openai(model), prompt: `The price in ${field}?`, output });
    const ok = approvalStage("ok", { question, answer: z.boolean() });
    const run = ({ price, ok }) => `${price[field]} ${field}, approved: ${ok}`;
    return define("p", stage("charge", { needs: { price, ok }, run }), number);
  };
  rig.sim.next({ json: { dollars: 5 } }, { json: { cents: 500 } });
  const rerun = await rerunAfterDeploy(
    rig,
    version("1", "dollars", "small", "Charge once?"),
    version("2", "cents", "large", "Charge every month?"),
  );

  const { approvalId, question } = await openApproval(rerun);
  expect(question).toBe("Charge every month?");
  await rerun.answer(approvalId, false);
  expect((await rerun.result()).output).toBe("500 cents, approved: false");
  expect(rig.sim.ledger.map(({ model }) => model)).toEqual(["small", "large"]);
});

test("under the same version, an answer is reused only for the very same request", async ({ rig }) => {
  const lookup = tool("lookup", { description: "Looks up.", input: z.object({}), run: () => "Found." });
  const edits = {
    untouched: {},
    retry: { retry: { maximumAttempts: 7 } },
    prompt: { prompt: "Sort this ticket, with care." },
    system: { system: "Be brief." },
    model: { model: openai("large") },
    schema: { output: z.object({ team: z.enum(["billing", "tech"]) }) },
    tools: { tools: [lookup] },
    settings: { maxOutputTokens: 500 },
  };
  const common = { model: openai("small"), prompt: "Sort this ticket.", output: z.object({ team: z.string() }) };
  const build = (edited: boolean) => {
    const stages = Object.entries(edits).map(([id, edit]) => [id, llmStage(id, { ...common, ...(edited && edit) })]);
    return define("p", Object.fromEntries(stages));
  };
  rig.sim.reply({ json: { team: "billing" } });
  const result = await (await rerunAfterDeploy(rig, build(false), build(true))).result();

  expect(reusedIn(result).sort()).toEqual(["retry", "untouched"]);
  expect(rig.sim.ledger).toHaveLength(8 + 6);
});

test("an answer that today's check or schema rejects is not reused", async ({ rig }) => {
  const build = (isKnown: (team: string) => boolean) => {
    const ask = { model: openai("m"), prompt: "Sort this ticket.", output: z.object({ team: z.string() }) };
    return define("p", {
      checked: llmStage("checked", { ...ask, check: ({ team }) => isKnown(team) }),
      refined: llmStage("refined", { ...ask, output: z.object({ team: z.string().refine(isKnown) }) }),
    });
  };
  rig.sim.next({ json: { team: "sales" } }, { json: { team: "sales" } });
  rig.sim.reply({ json: { team: "billing" } });
  const [lenient, strict] = [build(() => true), build((team) => team !== "sales")];

  const { output } = await (await rerunAfterDeploy(rig, lenient, strict)).result();
  expect(output).toEqual({ checked: { team: "billing" }, refined: { team: "billing" } });
});

test("a yes is reused only for the same question about the same needs", async ({ rig }) => {
  const build = (version, wording, amount) => {
    const quote = stage("quote", { run: amount });
    const ask = (id, question, needs = {}) => approvalStage(id, { needs, question, answer: z.boolean() });
    const asked = {
      same: ask("same", "Go?"),
      worded: ask("worded", wording),
      priced: ask("priced", "Pay?", { quote }),
    };
    return define("p", asked, version);
  };
  const before = build("1", "Send a draft?", () => 5);
  const after = build("2", "Send to everyone?", () => 5_000);
  const rerun = await rerunAfterDeploy(rig, before, after);
  for await (const event of rerun.events()) {
    if (event.kind === "stage:approval-requested") await rerun.answer(event.approvalId, false);
  }

  expect((await rerun.result()).output).toEqual({ same: true, worded: false, priced: false });
});

const codeStages = (version, tax) =>
  define("p", { net: stage("net", { run: () => 100 }), tax: stage("tax", { run: tax }) }, version);
const [oldTax, newTax] = [() => 19, () => 21];

test("across versions, a code stage is reused only if its source is the same", async ({ rig }) => {
  const result = await (await rerunAfterDeploy(rig, codeStages("1", oldTax), codeStages("2", newTax))).result();

  expect(result.output).toEqual({ net: 100, tax: 21 });
  expect(reusedIn(result)).toEqual(["net"]);
});

test("within a version, a code stage that finished does not run again after an edit", async ({ rig }) => {
  const result = await (await rerunAfterDeploy(rig, codeStages("1", oldTax), codeStages("1", newTax))).result();

  expect(result.output).toEqual({ net: 100, tax: 19 });
});

test("after a fallback, each model's tokens are reported under its own name", async ({ rig }) => {
  const model = [openai("small"), openai("large")];
  const output = z.object({ team: z.enum(["billing"]) });
  rig.sim.next({ json: { team: "a team that does not exist" } }, { json: { team: "billing" } });
  await rig.serve([define("p", llmStage("sort", { model, prompt: "Sort.", output, maxAttempts: 1 }))]);
  const run = await rig.client.start("p", null);
  const { stages } = await run.result();

  expect(ofKind(await collect(run.events()), "stage:llm-fallback")).toMatchObject([{ model: "small" }]);
  const [small, large] = rig.sim.ledger.map(({ usage: { input, output } }) => ({ input, output }));
  expect(stages.sort).toMatchObject({ model: "large", usageByModel: { small, large } });
  expect((await run.status()).stages.sort.usageByModel).toEqual(stages.sort.usageByModel);
});
