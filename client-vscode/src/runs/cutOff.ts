/** A run goes on without its window. A window that opens is told of those that were cut off meanwhile. */

import type { Disposable } from "vscode";
import type { Parts } from "../commands/types";
import { notify, report } from "../ui/notify";
import { nameOf } from "./announce";

export function offerCutOffRuns({ runs, inbox }: Parts): Disposable {
  const offered = new Set<string>();

  async function offer(): Promise<void> {
    await inbox.refresh();
    for (const run of inbox.needy().flatMap((entry) => runs.get(entry.run) ?? [])) {
      if (offered.has(run.id) || (run.status !== "cancelled" && run.status !== "interrupted")) continue;
      offered.add(run.id);
      const kept = run.hunks.length ? " What it had done is kept." : "";
      notify("warning", `${nameOf(run, runs)} was cut off.${kept}`, {
        Continue: ["patchbay.ui.again", { id: run.id }],
      });
    }
  }

  return runs.onDidLoad(() => offer().catch(report));
}
