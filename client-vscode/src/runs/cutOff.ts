/** A run ends with its server. After a reload or a crash, say so and offer to go on. */

import { setTimeout } from "node:timers/promises";
import { Disposable } from "vscode";
import type { Parts } from "../commands/types";
import { notify, report } from "../ui/notify";
import { nameOf } from "./announce";

const TRIES = 20;

export function offerCutOffRuns({ context: { workspaceState }, runs }: Parts): Disposable {
  const running = () => workspaceState.get<string[]>("running", []);

  async function offer(): Promise<void> {
    const ids = running();
    await workspaceState.update("running", []);
    // The old server may take a moment to end.
    for (let tries = 0; tries < TRIES && ids.some((id) => runs.get(id)?.status === "running"); tries++) {
      await setTimeout(500);
      await runs.reload();
    }
    for (const run of ids.map((id) => runs.get(id))) {
      if (run?.status !== "cancelled" && run?.status !== "interrupted") continue;
      const kept = run.hunks.length ? " What it had done is kept." : "";
      notify("warning", `${nameOf(run)} was cut off when Patchbay's server ended.${kept}`, {
        Continue: ["patchbay.ui.again", { id: run.id }],
      });
    }
  }

  return Disposable.from(
    runs.onDidLoad(() => offer().catch(report)),
    runs.onDidUpdate(({ run, before }) => {
      if (run.parent || run.status === before?.status) return;
      const others = running().filter((id) => id !== run.id);
      void workspaceState.update("running", run.status === "running" ? [...others, run.id] : others);
    }),
  );
}
