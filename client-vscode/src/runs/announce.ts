/** Bring a run's result to the user, and never take the keyboard: VS Code does not tell where that is. */

import { commands, Disposable, window, workspace } from "vscode";
import type { Parts } from "../commands/types";
import { awaitsReview, canReopen, isChecking, type Run } from "../protocol";
import { documentOf, isSmall } from "../review/inFile";
import { SCHEME } from "../review/sides";
import { notify, remedyButtons, report } from "../ui/notify";
import { count, label } from "../ui/text";
import { inEditorWords } from "../ui/wording";
import { verdictOf } from "./describe";
import type { RunStore } from "./store";

const TYPED_IN = ["file", "untitled", "vscode-notebook-cell", SCHEME];

export function announceRuns({ runs, conversation, inFile, review, files }: Parts): Disposable {
  const warned = new Set<string>();
  const offered = new Map<string, number>();
  let lastTyped = 0;

  async function offer(run: Run, news = "is ready"): Promise<void> {
    if (isSmall(run) && workspace.getConfiguration("patchbay").get("reviewInFile")) {
      const document = await documentOf(run);
      if (document === window.activeTextEditor?.document) {
        review.saw(run);
        return inFile.show(run, document);
      }
    }
    // The server's news can overtake the window's. Once the window has replied, its keystrokes so far are in.
    await commands.executeCommand("noop");
    if (!awaitsReview(runs.get(run.id) ?? run)) return;
    if (lastTyped < run.started * 1000) await review.offer(run);
    const target = { id: run.id };
    notify("info", `${nameOf(run, runs)} ${news}: ${count(run.files_changed.length, "file")}.`, {
      Review: ["patchbay.ui.show", target],
      ...(isSmall(run) && { "Review in the File": ["patchbay.ui.reviewInFile", target] }),
    });
  }

  /** Each version that the agent makes is offered once, without waiting for its check. */
  function proposed(run: Run): void {
    const isDue = run.status === "running" ? run.review === "preview" && awaitsReview(run) : run.status === "proposed";
    const revision = offered.get(run.id);
    const isRepair = revision !== run.revision && (run.verification?.attempts ?? 1) > 1 && !files.isAmended(run.id);
    if (!isDue || (revision !== undefined && !isRepair)) return;
    offered.set(run.id, run.revision);
    offer(run, revision === undefined ? undefined : "was repaired").catch(report);
  }

  /** The user may have accepted it meanwhile, and closed the review that would show this. */
  function checked(run: Run): void {
    const verdict = verdictOf(run);
    if (!verdict || run.verification?.passed || run.status === "rejected" || run.status === "superseded") return;
    if (conversation.isShowing(run) || review.visibleRuns().includes(run.id)) return;
    notify("warning", `${nameOf(run, runs)}: ${verdict.text}.`, {
      "Show Its Output": ["patchbay.ui.showReport", { id: run.id }],
    });
  }

  function ended(run: Run): void {
    // A review shows its run's warnings, and the server's message a failed run's.
    for (const warning of run.status === "proposed" || run.status === "cancelled" || run.error ? [] : run.warnings) {
      const problems = run.problems.filter(({ message }) => message === warning);
      if (!warned.has(warning)) notify("warning", inEditorWords(warning), remedyButtons(problems));
      warned.add(warning);
    }
    // Opening Problems would put the terminal away.
    if (run.findings.length) {
      return notify("info", `The review has ${count(run.findings.length, "finding")}.`, {
        "Show Problems": ["workbench.panel.markers.view.focus"],
      });
    }
    if (conversation.isShowing(run) || run.job === "commit_message") return;
    const target = { id: run.id };
    if (run.status === "answered") {
      notify("info", `${nameOf(run, runs)} is answered.`, { "Show Reply": ["patchbay.ui.showConversation", target] });
    } else if (run.status === "cancelled" && run.hunks.length) {
      notify("info", `${nameOf(run, runs)} was cancelled. What it had done is kept.`, remedyButtons(run.problems));
    } else if (run.status === "no_change" || (run.status === "applied" && run.output.trim())) {
      const outcome = run.status === "applied" ? "has landed" : "changed nothing";
      notify("info", `${nameOf(run, runs)} ${outcome}. ${label(run.output, 200)}`, {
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
      if (run.elsewhere || !before) return;
      if (awaitsReview(before) && !awaitsReview(run)) offerWayBack(run, before);
      if (run.parent) return;
      if (before.status === "running") proposed(run);
      if (run.status === "running") return;
      if (before.status === "running") ended(run);
      if (!isChecking(run) && (before.status === "running" || isChecking(before))) checked(run);
    }),
    review.onDidLose((run) => offer(run, "is still open").catch(report)),
    workspace.onDidChangeTextDocument(({ document, contentChanges }) => {
      if (contentChanges.length && TYPED_IN.includes(document.uri.scheme)) lastTyped = Date.now();
    }),
  );
}

export function nameOf(run: Run, runs: RunStore): string {
  return `“${label(runs.titleOf(run), 40)}”`;
}
