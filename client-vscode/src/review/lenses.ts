/** The buttons in a review: the verdict, and Accept and Reject for each file and hunk. */

import { CodeLens, EventEmitter, Range, workspace, type CodeLensProvider, type TextDocument } from "vscode";
import type { Parts } from "../commands/types";
import { awaitsReview, canChoose, canReopen, isUndecided, type Hunk, type Run } from "../protocol";
import { notes } from "../runs/describe";
import { count, label } from "../ui/text";
import { hunkSize, ignoredMark, isPicture, sideOf, spans, undecidedFirst, type Span } from "./sides";

const LENS_WIDTH = 64;
const LENS_ROWS = 2;

interface Button {
  title: string;
  command?: string;
  argument?: object;
  tooltip?: string;
}

export function reviewLenses({ server, runs, review, inFile, comments }: Parts): CodeLensProvider {
  const changes = new EventEmitter<void>();
  for (const source of [inFile, comments]) source.onDidChange(() => changes.fire());
  runs.onDidUpdate(({ run }) => run.hunks.length > 0 && changes.fire());
  runs.onDidLoad(() => changes.fire());
  workspace.onDidChangeTextDocument(({ document }) => {
    if (document.uri.scheme === "file" && review.visibleRuns().length) changes.fire(); // It may make a conflict.
  });

  /** The other ways to look at it, and the comments that wait. */
  function ways(run: Run): Button[] {
    const [target, waiting] = [{ id: run.id }, comments.of(run.id).length];
    const hasEarlier = runs.get(run.refines ?? "")?.status === "superseded";
    return [
      ...(waiting ? [button("send", `Send ${count(waiting, "Comment")}`, "sendComments", target)] : []),
      ...(review.showsOnlyNew(run) ? [button("diff", "Show the Whole Change", "showWhole", target)] : []),
      ...(hasEarlier && !review.showsOnlyNew(run) ? [button("diff", "Show Only What Is New", "showNew", target)] : []),
    ];
  }

  async function lensesOf(document: TextDocument, run: Run, hunks: Span[], others: Button[]): Promise<CodeLens[]> {
    const whole = run.parent ? await runs.fetch(run.parent) : undefined;
    const [first, open] = [hunks[0], hunks.filter(({ hunk }) => isUndecided(hunk))];
    if (!first) return [];
    const file = { id: run.id, path: first.hunk.path, revision: run.revision };
    const isOpen = awaitsReview(run) && !whole;
    const asked = { id: run.id, path: file.path };
    const conflicts = isOpen && open.length ? await server.request("conflicts", asked).catch(() => []) : [];
    const isInConflict = (hunk: Hunk) => hunk.state === "conflict" || conflicts.some((id) => id === hunk.id);
    const head = file.path === undecidedFirst(run)[0] || review.showsOnlyNew(run) ? verdict(run) : [];
    const offers = [...(head.length ? checkRemedies(run) : []), ...others];
    const top = [...head, ...(isOpen && offers.length ? [offers] : [])];
    const row = (line: number, buttons: Button[]) =>
      buttons.map(({ command = "", argument, ...words }) => {
        const range = document.validateRange(new Range(Math.max(line, 0), 0, Math.max(line, 0), 0));
        return new CodeLens(range, { ...words, command, arguments: [argument] });
      });
    // The review folds unchanged lines away, so whatever is about the whole stands by a first hunk.
    const above = top.flatMap((buttons, index) => row(first.start - top.length + index, buttons));
    const deciding = [
      ...hunks.flatMap(({ hunk, start }) => row(start, hunkButtons(run, hunk, whole, isInConflict(hunk)))),
      ...row(open[0]?.start ?? 0, isOpen && open.length > 1 ? decisions("File", file) : []),
    ];
    // On a first line they share one row. The status bar has the verdict too, so that may be cut off.
    return first.start ? [...above, ...deciding] : [...deciding, ...above];
  }

  return {
    onDidChangeCodeLenses: changes.event,
    async provideCodeLenses(document) {
      const [drawn, place] = [inFile.runIn(document), sideOf(document.uri)];
      if (drawn) {
        await inFile.follow();
        const diff = button("edit", "Amend or Comment in the Diff", "amend", { id: drawn.id });
        return lensesOf(document, drawn, inFile.spans(drawn), [diff]);
      }
      if (place?.side !== "after") return [];
      const run = await runs.fetch(place.id);
      const pictures = isPicture(place.path) ? [button("file-media", "Show the Picture", "show", place)] : [];
      return lensesOf(document, run, spans(run, place.path), [...pictures, ...ways(run)]);
    },
  };
}

/** A lens does not wrap, and only three lines are shown above a hunk. The conversation has the notes in full. */
function verdict(run: Run): Button[][] {
  const target = { id: run.id };
  const buttons = notes(run).map(({ icon, text, command = "showReport" }) => ({
    ...button(icon, label(text, LENS_WIDTH), command, target),
    tooltip: text,
  }));
  const first = buttons.slice(0, LENS_ROWS - 1);
  const more = button("warning", `${buttons.length - first.length} more notes`, "showReport", target);
  return (buttons.length > LENS_ROWS ? [...first, more] : buttons).map((each) => [each]);
}

/** A conflict's stand at its hunk. */
function checkRemedies({ problems }: Run): Button[] {
  return problems
    .filter(({ code }) => code !== "conflict")
    .flatMap(({ remedies }) => remedies.map((remedy) => ({ ...remedy, title: label(remedy.title) })));
}

function hunkButtons(run: Run, hunk: Hunk, whole: Run | undefined, isInConflict: boolean): Button[] {
  const target = { id: run.id, hunk: hunk.id, revision: run.revision };
  if (canChoose(whole, run)) return [button("check", "Choose This Candidate", "choose", target)];
  if (whole) return [];
  if (hunk.state === "applied") return [{ title: "Accepted" }, button("discard", "Undo Hunk", "undo", target)];
  if (canReopen(run, hunk)) return [{ title: "Rejected" }, button("discard", "Reopen", "reopen", target)];
  if (hunk.state === "rejected") return [{ title: "Undone" }, button("redo", "Redo", "redo", target)];
  const remedies = (option: string) =>
    run.problems.flatMap((problem) => problem.remedies).filter(({ argument }) => argument[option]);
  if (!awaitsReview(run)) return remedies("force");
  // VS Code finds its own differences, and may draw two hunks as one.
  const size = {
    title: `${run.hunks.indexOf(hunk) + 1} of ${run.hunks.length}: ${label(hunkSize(hunk))}${ignoredMark(run, hunk.path)}`,
  };
  if (!isInConflict) return [...decisions("Hunk", target), size];
  return [
    ...remedies("keep_both"),
    button("git-merge", "Conflict: Show Both", "compare", { ...target, path: hunk.path }),
    button("close", "Keep Mine", "rejectHunk", target),
    button("check", "Take This", "overwrite", target),
    button("sync", "Do It Again", "again", target),
  ];
}

function decisions(scope: "File" | "Hunk", target: object): Button[] {
  return [
    button("check", `Accept ${scope}`, `accept${scope}`, target),
    button("close", `Reject ${scope}`, `reject${scope}`, target),
  ];
}

function button(icon: string, title: string, command: string, argument: object): Button {
  return { title: `$(${icon})\u00a0${title}`, command: `patchbay.ui.${command}`, argument };
}
