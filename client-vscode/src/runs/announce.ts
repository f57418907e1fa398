/** Bring a finished run to the user, without taking the keyboard from one who is typing. */

import { commands, workspace, type Disposable } from "vscode";
import type { Run } from "../protocol";
import { notify, remedyButtons, type Buttons } from "../ui/notify";
import { count, label } from "../ui/text";
import type { RunStore } from "./store";

export function announceRuns(runs: RunStore): Disposable {
  const warned = new Set<string>();
  let lastTyped = 0;

  async function offer(run: Run, name: string): Promise<void> {
    // The server's news can overtake the window's. Once the window has replied, its keystrokes so far are in.
    await commands.executeCommand("noop");
    const target = { id: run.id };
    if (lastTyped < run.started * 1000) return commands.executeCommand("patchbay.ui.show", target);
    const check = run.verification ? ` The check ${run.verification.passed ? "passed" : "failed"}.` : "";
    notify("info", `${name} is ready: ${count(run.files_changed.length, "file")}.${check}`, {
      Review: ["patchbay.ui.show", target],
    });
  }

  function amended({ id, verification, candidates }: Run): void {
    if (candidates.length) return; // Choosing a candidate makes a revision too.
    const check: Buttons = verification?.stale ? { "Check Again": ["patchbay.ui.check", { id }] } : {};
    const stale = verification?.stale ? " The check’s verdict is stale." : "";
    notify("info", `The proposal is amended.${stale}`, { ...check, Review: ["patchbay.ui.show", { id }] });
  }

  runs.onDidUpdate(({ run, before }) => {
    if (run.status === "proposed" && before?.status === "proposed" && run.revision !== before.revision) amended(run);
    if (run.parent || run.status === "running" || before?.status !== "running") return;
    const target = { id: run.id };
    const name = `“${label(run.prompt, 40)}”`;
    // A review shows its run's warnings, and the server's message a failed run's.
    for (const warning of run.status === "proposed" || run.status === "cancelled" || run.error ? [] : run.warnings) {
      const problems = run.problems.filter(({ message }) => message === warning);
      if (!warned.has(warning)) notify("warning", warning, remedyButtons(problems));
      warned.add(warning);
    }
    if (run.status === "answered") {
      void commands.executeCommand("patchbay.ui.show", target);
    } else if (run.status === "proposed") {
      void offer(run, name);
    } else if (run.status === "cancelled" && run.hunks.length) {
      notify("info", `${name} was cancelled. What it had done is kept.`, remedyButtons(run.problems));
    } else if (run.status === "no_change" || (run.status === "applied" && run.output.trim())) {
      const outcome = run.status === "applied" ? "has landed" : "changed nothing";
      notify("info", `${name} ${outcome}. ${label(run.output, 200)}`, {
        "Show Reply": ["patchbay.ui.showReport", target],
      });
    }
  });

  return workspace.onDidChangeTextDocument(({ document, contentChanges }) => {
    if (contentChanges.length && ["file", "untitled", "vscode-notebook-cell"].includes(document.uri.scheme)) lastTyped = Date.now();
  });
}
