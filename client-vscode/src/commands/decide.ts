/** The commands that show a run and decide what becomes of it. */

import { commands, ProgressLocation, Uri, window } from "vscode";
import { awaitsReview, type Target } from "../protocol";
import { fitsALens } from "../review/lenses";
import { candidateFacts, candidateName, fullReport, plannedCommits } from "../runs/describe";
import { notify, Problem } from "../ui/notify";
import { showPage } from "../ui/page";
import { here } from "../ui/place";
import { label } from "../ui/text";
import type { Commands, Parts } from "./types";

export function decideCommands({ server, runs, review, output, prompts }: Parts): Commands {
  /** Undefined leaves it to the server: its newest run that fits the command. */
  const idOf = (target?: Target) => target?.id ?? review.activeRun();

  async function decidePart(verb: "accept" | "reject", scope: "file" | "hunk", target?: Target): Promise<void> {
    const id = review.activeRun();
    const part = target ?? (id === undefined ? undefined : review.hunkAtCursor(await runs.fetch(id)));
    if (!part) throw new Problem("Open a proposal's review first.", { Review: ["patchbay.ui.show"] });
    const which = scope === "file" ? { path: part.path } : { hunks: [part.hunk] };
    const run = await server.call(verb, { id: part.id, ...which, wait: true });
    if (!target) review.revealNext(run);
  }

  async function showReport(target?: Target): Promise<void> {
    const run = await runs.fetch(idOf(target));
    showPage(label(run.prompt, 32), fullReport(run));
  }

  async function pickCandidate(title: string): Promise<string | undefined> {
    const race = runs.list().find((run) => run.kind === "edit" && run.candidates.length && awaitsReview(run));
    if (!race) throw new Problem("No race is waiting for review.");
    const items = race.candidates.map((each) => ({
      label: candidateName(each),
      description: candidateFacts(each),
      id: each.id,
    }));
    return (await window.showQuickPick(items, { title }))?.id;
  }

  async function show(target?: Target): Promise<void> {
    const run = await runs.fetch(target?.id);
    if (run.question) return commands.executeCommand("patchbay.ui.answer", { id: run.id });
    if (run.status === "running") return output.show(true);
    if (run.hunks.length) await review.open(run);
    if (!run.hunks.length || !fitsALens(run)) await showReport({ id: run.id });
  }

  async function preview(): Promise<void> {
    const done = await server.call("finishSession", { uri: here()?.toString(), preview: true, wait: true });
    showPage("Finish Session", plannedCommits(done));
  }

  return {
    show,
    preview,
    showReport,
    accept: (target) => server.call("accept", { id: idOf(target) }),
    reject: (target) => server.call("reject", { id: idOf(target) }),
    acceptFile: (target) => decidePart("accept", "file", target),
    rejectFile: (target) => decidePart("reject", "file", target),
    acceptHunk: (target) => decidePart("accept", "hunk", target),
    rejectHunk: (target) => decidePart("reject", "hunk", target),
    undo: (target) => server.call("undo", { id: target?.id }),
    redo: (target) => server.call("redo", { id: target?.id }),
    cancel: (target) => server.call("cancel", { id: target?.id }),
    refresh: () => runs.reload(),
    showOutput: () => output.show(true),

    /** The server opens the proposed file, and takes each saved version of it. */
    amend: (target) =>
      server.call("show", { id: idOf(target), what: "proposed", path: target?.path ?? review.proposedLine()?.path }),

    async check(target) {
      const checking = server.call("check", { id: idOf(target), wait: true });
      const { id, error, verification } = await window.withProgress(
        { location: ProgressLocation.Window, title: "Patchbay: checking" },
        () => checking,
      );
      if (error) return;
      if (verification?.passed) notify("info", "The check passed.", { Review: ["patchbay.ui.show", { id }] });
      else notify("warning", "The check failed.", { "Show Its Output": ["patchbay.ui.showReport", { id }] });
    },

    async comment() {
      const place = review.proposedLine();
      if (!place) throw new Problem("Put the cursor on a line of the proposed side of a review first.");
      const { id, path, line } = place;
      const text = await prompts.ask(`Comment: ${label(path)}:${line}`, "What should be different here?");
      if (text) await server.call("refine", { id, comments: [{ path, line, text }] });
    },

    async showLog(target) {
      const run = await runs.fetch(idOf(target));
      if (run.log) await window.showTextDocument(Uri.file(run.log));
      else output.show(true);
    },

    async showCandidate() {
      const id = await pickCandidate("Open which candidate?");
      if (id) await show({ id });
    },

    async choose(target) {
      const id = target?.id ?? (await pickCandidate("Make which candidate the proposal?"));
      if (!id) return;
      const run = await server.call("choose", { id, wait: true });
      await review.close(run);
      if (awaitsReview(run)) await review.open(run);
    },

    async finishSession() {
      await server.ready();
      const ways = [
        { label: "One commit for each run", squash: false },
        { label: "One commit for all", squash: true },
        { label: "Preview the commits first", squash: undefined },
      ];
      const way = await window.showQuickPick(ways, {
        title: "Finish Session: commit the runs on your branch",
      });
      if (!way) return;
      if (way.squash === undefined) return preview();
      const box = { title: "Finish Session", placeHolder: "The commit's message; empty makes one from the runs" };
      const message = way.squash ? await window.showInputBox(box) : "";
      if (message === undefined) return;
      const argument = { uri: here()?.toString(), squash: way.squash, message: message || undefined, wait: true };
      await server.call("finishSession", argument);
      await runs.reload();
    },
  };
}
