import { CancellationScope, condition, defineSignal, setHandler, workflowInfo } from "@temporalio/workflow";
import { type RunOptions, SIGNAL } from "../../src/protocol/wire.js";
import { signalIfOpen } from "./signal-if-open.js";

const spentSignal = defineSignal<[workflowId: string, tokens: number]>(SIGNAL.spent);
const overBudgetSignal = defineSignal(SIGNAL.overBudget);

/**
 * A token budget over a tree of runs. Each child starts with all that is left, and tells its parent as it spends.
 * When the sum reaches the budget, the parent tells its children to stop.
 */
export class Budget {
  private readonly children = new Map<string, number>();
  private readonly running = new Set<string>();
  private childTokens = 0;
  private stopped = false;

  constructor(
    private readonly options: RunOptions,
    private readonly ownTokens: () => number,
  ) {
    if (options.tokenBudget === undefined) return;
    setHandler(spentSignal, (workflowId, tokens) => this.count(workflowId, tokens));
    setHandler(overBudgetSignal, () => {
      this.stopped = true;
    });
    void CancellationScope.nonCancellable(() => Promise.all([this.stopChildren(), this.tellParent()]));
  }

  get exhausted(): boolean {
    return this.stopped || this.spent >= (this.options.tokenBudget ?? Number.POSITIVE_INFINITY);
  }

  /** The options of one of `width` children that run at once. Together they keep at most a tenth of the rest unreported. */
  forChild(width: number): Pick<RunOptions, "tokenBudget" | "child"> {
    if (this.options.tokenBudget === undefined) return { child: {} };
    const left = this.exhausted ? 0 : this.options.tokenBudget - this.spent;
    return { tokenBudget: left, child: { reportEveryTokens: Math.ceil((left + 1) / (10 * width)) } };
  }

  started(workflowId: string): void {
    if (this.exhausted) void signalIfOpen(workflowId, overBudgetSignal.name);
    else this.running.add(workflowId);
  }

  ended(workflowId: string, tokens: number): void {
    this.running.delete(workflowId);
    this.count(workflowId, tokens);
  }

  private get spent(): number {
    return this.ownTokens() + this.childTokens;
  }

  private count(workflowId: string, tokens: number): void {
    const known = this.children.get(workflowId) ?? 0;
    if (!(tokens > known)) return;
    this.childTokens += tokens - known;
    this.children.set(workflowId, tokens);
  }

  private async stopChildren(): Promise<void> {
    await condition(() => this.exhausted);
    await Promise.all([...this.running].map((workflowId) => signalIfOpen(workflowId, overBudgetSignal.name)));
  }

  private async tellParent(): Promise<void> {
    const { parent, workflowId } = workflowInfo();
    const every = this.options.child?.reportEveryTokens;
    if (!parent || !every) return;
    for (let told = 0; ;) {
      await condition(() => this.spent - told >= every);
      told = this.spent;
      await signalIfOpen(parent.workflowId, spentSignal.name, workflowId, told);
    }
  }
}
