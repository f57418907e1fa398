/** Bring a finished run to the user, without taking the keyboard from one who is typing. */

import { commands, workspace, type Disposable } from "vscode";
import { notify } from "../ui/notify";
import { count, label } from "../ui/text";
import type { RunStore } from "./store";

export function announceRuns(runs: RunStore): Disposable {
  /** Running runs during which the user has not typed. */
  const watched = new Set<string>();
  const warned = new Set<string>();

  runs.onDidUpdate(({ run, was }) => {
    if (run.parent || run.status === was) return;
    if (run.status === "running") return void watched.add(run.id);
    const waiting = watched.delete(run.id);
    const target = { id: run.id };
    const name = `“${label(run.prompt, 40)}”`;
    if (was !== "running") return;
    // A review shows its run's warnings, and the server's message a failed run's.
    for (const warning of run.status === "proposed" || run.error ? [] : run.warnings) {
      if (!warned.has(warning)) notify("warning", warning);
      warned.add(warning);
    }
    if (run.status === "answered" || (run.status === "proposed" && waiting)) {
      void commands.executeCommand("patchbay.ui.show", target);
    } else if (run.status === "proposed") {
      const check = run.verification ? ` The check ${run.verification.passed ? "passed" : "failed"}.` : "";
      notify("info", `${name} is ready: ${count(run.files_changed.length, "file")}.${check}`, {
        Review: ["patchbay.ui.show", target],
      });
    } else if (run.status === "no_change") {
      notify("info", `${name} changed nothing.`, { "Show Reply": ["patchbay.ui.showReport", target] });
    }
  });

  return workspace.onDidChangeTextDocument(({ document, contentChanges }) => {
    if (contentChanges.length && ["file", "untitled"].includes(document.uri.scheme)) watched.clear();
  });
}
