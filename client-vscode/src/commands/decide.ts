/** The commands that decide what becomes of a proposal. */

import { commands, window } from "vscode";
import { awaitsReview, isReplaced, type Run, type Target } from "../protocol";
import { Aim } from "../review/aim";
import { fileUri, formerPath, sideUri } from "../review/sides";
import { candidateFacts, candidateName } from "../runs/describe";
import { Problem } from "../ui/notify";
import { here } from "../ui/place";
import { label } from "../ui/text";
import { meantRun, runningRun, type Commands, type Parts } from "./types";

export function decideCommands(parts: Parts): Commands {
  const { server, runs, files, review, inFile, comments, prompts, conversation } = parts;
  const aim = new Aim(review, inFile);
  let isDeciding = false;

  /** Once the proposal has what was typed in it. */
  async function amendedRun(target?: Target): Promise<string | undefined> {
    const id = meantRun(parts, target);
    await files.flush(id);
    return id;
  }

  async function reviewed(): Promise<Run> {
    const id = await amendedRun();
    if (!id) throw new Problem("Open a proposal's review first.", { Review: ["patchbay.ui.show"] });
    return runs.fetch(id);
  }

  /** It says which revision the user saw. If a repair has replaced that, the new one is shown instead. */
  async function decide(verb: "accept" | "reject", target: Partial<Target>, branch?: string): Promise<Run> {
    const id = target.id ?? runs.list().find(awaitsReview)?.id;
    // A button at a file or a hunk is drawn anew with it.
    const drawn = (target.path ?? target.hunk) ? target.revision : undefined;
    const revision = drawn ?? review.seenRevision(id ?? "") ?? target.revision;
    const only_new = (verb === "reject" && target.hunk && review.showsOnlyNew({ id: id ?? "" })) || undefined;
    const argument = { id, ...partOf(target), revision, branch, only_new, wait: true };
    const run = await review.deciding(id, () => server.call(verb, argument) as Promise<Run>);
    if (isReplaced(run)) await review.open(run);
    else if (!run.error) review.saw(run);
    return run;
  }

  async function decidePart(verb: "accept" | "reject", scope: "file" | "hunk", target?: Target): Promise<unknown> {
    const aimed = (at: Target) => (scope === "file" ? { ...at, hunk: undefined } : at);
    if (target) return amendedRun(target).then(() => decide(verb, aimed(target)));
    if (isDeciding) return; // The key came before the next hunk was shown.
    isDeciding = true;
    try {
      let run = await reviewed();
      const hunk = aim.seenHunk(run);
      if (hunk) run = await decide(verb, aimed({ id: run.id, path: hunk.path, hunk: hunk.id }));
      if (awaitsReview(run)) await aim.move(run, 0);
    } finally {
      isDeciding = false;
    }
  }

  /** With the backend that was picked under the box. Comments on a replaced run go to the conversation's next turn. */
  async function refine(id: string | undefined, feedback?: string): Promise<void> {
    await files.flush(id);
    const earlier = runs.get(id ?? "");
    const argument = { id, feedback, comments: id ? comments.of(id) : [] };
    const backend = earlier && conversation.choiceFor(earlier).backend;
    const run =
      earlier?.status === "superseded" && !earlier.parent && argument.comments.length
        ? await server.call("edit", {
            conversation: earlier.conversation,
            prompt: [feedback ?? [], comments.inWords(id)].flat().join("\n\n"),
          })
        : await server.call("refine", { ...argument, backend: backend === earlier?.backend ? undefined : backend });
    if (id && run.id !== id) comments.forget(id);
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

  return {
    accept: async (target) => decide("accept", { id: await amendedRun(target), revision: target?.revision }),
    reject: (target) => decide("reject", { id: meantRun(parts, target), revision: target?.revision }),
    acceptFile: (target) => decidePart("accept", "file", target),
    rejectFile: (target) => decidePart("reject", "file", target),
    acceptHunk: (target) => decidePart("accept", "hunk", target),
    rejectHunk: (target) => decidePart("reject", "hunk", target),
    nextHunk: async () => aim.move(await reviewed(), 1),
    previousHunk: async () => aim.move(await reviewed(), -1),
    undo: (target) => server.call("undo", { id: meantRun(parts, target), ...partOf(target) }),
    redo: (target) => server.call("redo", { id: meantRun(parts, target) }),
    cancel: (target) => server.call("cancel", { id: runningRun(parts, target) }),

    async reopen(target) {
      const run = await server.call("reopen", { id: meantRun(parts, target), ...partOf(target), wait: true });
      if (awaitsReview(run) && meantRun(parts) !== run.id) await review.open(run);
    },

    async check(target) {
      await server.call("check", { id: await amendedRun(target) });
    },

    async overwrite(target) {
      await server.call("accept", { id: await amendedRun(target), ...partOf(target), overwrite: true });
    },

    async compare(target) {
      const path = target?.path;
      if (!path) return;
      const run = await runs.fetch(target.id);
      const sides = [fileUri(run, formerPath(run, path)), sideUri({ id: run.id, path, side: "after" })];
      await commands.executeCommand("vscode.diff", ...sides, `${label(path)}: yours and the proposal's`);
    },

    try: async (target) => server.call("try", { id: await amendedRun(target) }),
    tryEachTurn: async (target) => server.call("try", { id: await amendedRun(target), follow: true }),
    lift: (target) => server.call("try", { id: target?.id, uri: here()?.toString(), off: true }),

    async acceptOnBranch(target) {
      const run = target ? await runs.fetch(await amendedRun(target)) : await reviewed();
      const prompt = "Your files stay as they are. A new branch starts at HEAD, and nothing is pushed.";
      const branch = await window.showInputBox({ title: "Commit on which branch?", prompt, value: run.onto ?? "" });
      if (branch) await decide("accept", { id: run.id, revision: target?.revision }, branch);
    },

    async acceptTogether() {
      for (const run of runs.list().filter(awaitsReview)) await files.flush(run.id);
      await server.call("accept", { uri: here()?.toString(), all: true });
    },

    comment: () => commands.executeCommand("workbench.action.addComment"),

    async sendComments(target) {
      const id = meantRun(parts, target);
      const unadded = comments.unadded().join("\n\n");
      if (!id || !(unadded || comments.of(id).length))
        throw new Problem("Comment on a line of the proposed side first.");
      await refine(id, unadded || undefined);
    },

    async refine(target) {
      const id = meantRun(parts, target);
      await server.ready();
      const feedback = await prompts.ask("Refine", "What should be different? Leave it empty to try again.", true);
      if (feedback !== undefined) await refine(id, feedback || undefined);
    },

    async again(target) {
      const id = target?.id ?? runs.latest((run) => run.status === "conflict")?.id;
      const later = runs.list().find((run) => run.refines === id && run.kind === runs.get(id ?? "")?.kind);
      const isDone = later && !later.rewound && !["no_change", "cancelled", "failed"].includes(later.status);
      if (id) await (isDone ? conversation.show(later) : refine(id));
    },

    async showCandidate() {
      const id = await pickCandidate("Open which candidate?");
      if (id) await commands.executeCommand("patchbay.ui.show", { id });
    },

    async choose(target) {
      const id = target?.id ?? (await pickCandidate("Make which candidate the proposal?"));
      if (!id) return;
      const run = await server.call("choose", { id, wait: true });
      await (awaitsReview(run) ? review.open(run) : review.close(run));
    },
  };
}

function partOf(target?: Partial<Target>): object {
  return target?.hunk === undefined ? { path: target?.path } : { hunks: [target.hunk] };
}
