/** A run goes on without its window. After a reload, say what became of those that ended meanwhile. */

import { Disposable } from "vscode";
import type { Parts } from "../commands/types";
import { awaitsReview } from "../protocol";
import { notify, report } from "../ui/notify";
import { nameOf } from "./announce";

export function offerCutOffRuns({ context: { workspaceState }, runs }: Parts): Disposable {
  const running = () => workspaceState.get<string[]>("running", []);

  async function offer(): Promise<void> {
    const ids = running();
    await workspaceState.update(
      "running",
      ids.filter((id) => runs.get(id)?.status === "running"),
    );
    for (const run of ids.map((id) => runs.get(id))) {
      if (run?.status === "cancelled" || run?.status === "interrupted") {
        const kept = run.hunks.length ? " What it had done is kept." : "";
        notify("warning", `${nameOf(run)} was cut off while this window was away.${kept}`, {
          Continue: ["patchbay.ui.again", { id: run.id }],
        });
      } else if (run && run.status !== "running" && awaitsReview(run)) {
        notify("info", `${nameOf(run)} is ready.`, { Review: ["patchbay.ui.show", { id: run.id }] });
      }
    }
  }

  return Disposable.from(
    runs.onDidLoad(() => offer().catch(report)),
    runs.onDidUpdate(({ run, before }) => {
      if (run.parent || run.elsewhere || run.status === before?.status) return;
      const others = running().filter((id) => id !== run.id);
      void workspaceState.update("running", run.status === "running" ? [...others, run.id] : others);
    }),
  );
}
