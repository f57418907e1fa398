/** Bring a run's result to the user, without taking the keyboard from one who is typing. */

import { commands, Disposable, window, workspace } from "vscode";
import type { Parts } from "../commands/types";
import { awaitsReview, canReopen, type Run } from "../protocol";
import { documentOf, isSmall } from "../review/inFile";
import { SCHEME } from "../review/sides";
import { notify, remedyButtons, report } from "../ui/notify";
import { count, label } from "../ui/text";
import { inEditorWords } from "../ui/wording";
import { openingWords } from "./describe";

const TYPED_IN = ["file", "untitled", "vscode-notebook-cell", SCHEME];

export function announceRuns({ runs, conversation, inFile }: Parts): Disposable {
  const warned = new Set<string>();
  let lastTyped = 0;

  async function offer(run: Run): Promise<void> {
    if (isSmall(run) && workspace.getConfiguration("patchbay").get("reviewInFile")) {
      const document = await documentOf(run);
      if (document === window.activeTextEditor?.document) {
        if (run.output.trim()) await conversation.show(run);
        return inFile.show(run, document);
      }
    }
    // The server's news can overtake the window's. Once the window has replied, its keystrokes so far are in.
    await commands.executeCommand("noop");
    const target = { id: run.id };
    if (lastTyped < run.started * 1000) return commands.executeCommand("patchbay.ui.show", target);
    const check = run.verification ? ` The check ${run.verification.passed ? "passed" : "failed"}.` : "";
    notify("info", `${nameOf(run)} is ready: ${count(run.files_changed.length, "file")}.${check}`, {
      Review: ["patchbay.ui.show", target],
      ...(isSmall(run) && { "Review in the File": ["patchbay.ui.reviewInFile", target] }),
    });
  }

  async function ended(run: Run): Promise<void> {
    // A review shows its run's warnings, and the server's message a failed run's.
    for (const warning of run.status === "proposed" || run.status === "cancelled" || run.error ? [] : run.warnings) {
      const problems = run.problems.filter(({ message }) => message === warning);
      if (!warned.has(warning)) notify("warning", inEditorWords(warning), remedyButtons(problems));
      warned.add(warning);
    }
    if (run.findings.length)
      await commands.executeCommand("workbench.panel.markers.view.focus", { preserveFocus: true });
    if (run.status === "proposed") return offer(run);
    if (conversation.isShowing(run) || run.job === "commit_message") return;
    const target = { id: run.id };
    if (run.status === "answered") {
      notify("info", `${nameOf(run)} is answered.`, { "Show Reply": ["patchbay.ui.showConversation", target] });
    } else if (run.status === "cancelled" && run.hunks.length) {
      notify("info", `${nameOf(run)} was cancelled. What it had done is kept.`, remedyButtons(run.problems));
    } else if (run.status === "no_change" || (run.status === "applied" && run.output.trim())) {
      const outcome = run.status === "applied" ? "has landed" : "changed nothing";
      notify("info", `${nameOf(run)} ${outcome}. ${label(run.output, 200)}`, {
        "Show Reply": ["patchbay.ui.showConversation", target],
      });
    }
  }

  /** The review has closed, and its Reopen button with it. */
  function offerWayBack(run: Run, before: Run): void {
    const hunks = run.hunks.filter((hunk) => canReopen(run, hunk) && !canReopen(before, hunk));
    const target = { id: run.id, hunk: hunks.length === 1 ? hunks[0]?.id : undefined };
    if (hunks.length)
      notify("info", `You rejected ${count(hunks.length, "hunk")}.`, { Reopen: ["patchbay.ui.reopen", target] });
  }

  return Disposable.from(
    runs.onDidUpdate(({ run, before }) => {
      if (before && awaitsReview(before) && !awaitsReview(run)) offerWayBack(run, before);
      if (!run.parent && run.status !== "running" && before?.status === "running") ended(run).catch(report);
    }),
    conversation.onDidType(() => (lastTyped = Date.now())),
    workspace.onDidChangeTextDocument(({ document, contentChanges }) => {
      if (contentChanges.length && TYPED_IN.includes(document.uri.scheme)) lastTyped = Date.now();
    }),
  );
}

export function nameOf(run: Run): string {
  return `“${label(openingWords(run), 40)}”`;
}
