/** What each run of this window has said and done, passed on in batches so that a quick stream costs little. */

import { EventEmitter } from "vscode";
import type { RunStore } from "../runs/store";
import type { Server } from "../server/server";
import type { Step } from "./messages";

const BATCH = 60; // Milliseconds.
const RUNS_KEPT = 50;
const CHECK_KEPT = 4000; // Characters. The output channel has all of it.

export class Steps {
  private readonly batches = new EventEmitter<{ run: string; steps: Step[] }>();
  readonly onBatch = this.batches.event;
  private readonly sent = new Map<string, Step[]>();
  private readonly waiting = new Map<string, Step[]>();

  constructor(server: Server, runs: RunStore) {
    server.onOutput(({ id, kind, text }) => {
      const part = runs.get(id);
      // The words of a race's candidates would run into each other.
      if (!part?.parent) this.add(id, { kind, text });
      else if (kind === "tool") this.add(part.parent, { kind, text: `${part.backend}: ${text}` });
    });
    server.onDidChange(() => {
      // The next server tells again what the runs under way have said.
      for (const { id, status } of server.state === "starting" ? runs.list() : []) {
        if (status === "running") this.sent.delete(id);
      }
    });
    runs.onDidUpdate(({ run, before }) => {
      for (const { speaker, text } of run.dialogue.slice(Math.max(before?.dialogue.length ?? 0, 1))) {
        if (speaker === "user") this.add(run.id, { kind: "user", text });
      }
    });
  }

  /** Those that have been passed on so far. */
  of(run: string): Step[] {
    return this.sent.get(run) ?? [];
  }

  private add(run: string, step: Step): void {
    if (!this.waiting.size) setTimeout(() => this.pass(), BATCH);
    this.waiting.set(run, joined(this.waiting.get(run) ?? [], [step]));
  }

  private pass(): void {
    for (const [run, steps] of this.waiting) {
      this.sent.set(run, joined(this.of(run), steps));
      this.batches.fire({ run, steps });
    }
    this.waiting.clear();
    for (const run of [...this.sent.keys()].slice(0, -RUNS_KEPT)) this.sent.delete(run);
  }
}

function joined(steps: Step[], more: Step[]): Step[] {
  for (const step of more) {
    const last = steps.at(-1);
    if (last?.kind === "text" && step.kind === "text") last.text += step.text;
    else if (last?.kind === "check" && step.kind === "check") last.text = (last.text + step.text).slice(-CHECK_KEPT);
    else steps.push({ ...step });
  }
  return steps;
}
