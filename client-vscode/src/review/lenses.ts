/** The buttons in a review: the verdict, and Accept and Reject for each file and hunk. */

import { CodeLens, Range, type CodeLensProvider } from "vscode";
import { awaitsReview, canChoose, isUndecided, type Hunk, type Remedy, type Run, type Target } from "../protocol";
import { notes, type Note } from "../runs/describe";
import type { RunStore } from "../runs/store";
import { label } from "../ui/text";
import { hunkSize, sideOf, spans } from "./sides";

const LENS_WIDTH = 64;
const LENS_ROWS = 3;

interface Button {
  title: string;
  command: string;
  target?: Target;
  tooltip?: string;
  remedy?: Remedy;
}

export function reviewLenses(runs: RunStore): CodeLensProvider {
  return {
    onDidChangeCodeLenses: runs.onDidChange,
    async provideCodeLenses(document) {
      const place = sideOf(document.uri);
      if (!place) return [];
      const run = await runs.fetch(place.id);
      const whole = run.parent ? await runs.fetch(run.parent) : undefined;
      const hunks = spans(run, place);
      const deleted = hunks.some(({ hunk }) => hunk.kind === "delete");
      const first = hunks[0]?.start;
      if (first === undefined || (place.side === "before") !== deleted) return [];

      const row = (line: number, buttons: Button[]) =>
        buttons.map(({ command, target, remedy, ...words }) => {
          const range = document.validateRange(new Range(Math.max(line, 0), 0, Math.max(line, 0), 0));
          if (remedy) return new CodeLens(range, { ...words, command: remedy.command, arguments: [remedy.argument] });
          return new CodeLens(range, { ...words, command: command && `patchbay.ui.${command}`, arguments: [target] });
        });
      const open = hunks.filter(({ hunk }) => isUndecided(hunk));
      const wholeFile = awaitsReview(run) && open.length > 1 ? decisions("File", { id: run.id, path: place.path }) : [];
      // The review folds unchanged lines away, so whatever is about the whole stands by a first hunk.
      return [
        ...hunks.flatMap(({ hunk, start }) => row(start, hunkButtons(run, hunk, whole))),
        ...row(open[0]?.start ?? 0, wholeFile),
        ...(place.path === run.files_changed[0] ? verdict(run) : []).flatMap((buttons, index, rows) =>
          row(first - rows.length + index, buttons),
        ),
      ];
    },
  };
}

/** Whether a lens can hold all that the agent has said. If not, a page beside the review does. */
export function fitsALens(run: Run): boolean {
  const words = run.output.trim();
  return !run.todo.length && (!words || (words.length <= LENS_WIDTH && notes(run).length < LENS_ROWS));
}

/** A lens does not wrap, so the notes take up to three rows: as many as there are lines shown above a hunk. */
function verdict(run: Run): Button[][] {
  const words = run.output.trim() && fitsALens(run) ? [{ icon: "comment", text: run.output }] : [];
  const buttons = [...notes(run), ...words].map(({ icon, text, command }: Note) => ({
    title: `$(${icon})\u00a0${label(text, LENS_WIDTH)}`,
    tooltip: text,
    command: command ?? "showReport",
    target: { id: run.id },
  }));
  const first = buttons.slice(0, LENS_ROWS - 1);
  const more = { title: `${buttons.length - first.length} more notes`, command: "showReport", target: { id: run.id } };
  return (buttons.length > LENS_ROWS ? [...first, more] : buttons).map((button) => [button]);
}

function hunkButtons(run: Run, hunk: Hunk, whole: Run | undefined): Button[] {
  const target = { id: run.id, hunk: hunk.id };
  if (canChoose(whole, run)) return [{ title: "$(check)\u00a0Choose This Candidate", command: "choose", target }];
  if (whole) return [];
  if (!isUndecided(hunk)) return [{ title: hunk.state === "applied" ? "Accepted" : "Rejected", command: "" }];
  const remedies = run.problems.flatMap((problem) => problem.remedies);
  if (!awaitsReview(run)) return remedies.filter(({ argument }) => argument.force).map(remedyButton);
  // VS Code finds its own differences, and may draw two hunks as one.
  const size = { title: `${run.hunks.indexOf(hunk) + 1} of ${run.hunks.length}: ${hunkSize(hunk)}`, command: "" };
  if (hunk.state === "pending") return [...decisions("Hunk", target), size];
  return [
    ...remedies.filter(({ argument }) => argument.keep_both).map(remedyButton),
    { title: "$(git-merge)\u00a0Conflict: Do It Again on the Present Text", command: "again", target },
    { title: "$(close)\u00a0Reject Hunk", command: "rejectHunk", target },
  ];
}

function remedyButton(remedy: Remedy): Button {
  return { title: `$(check)\u00a0${remedy.title}`, command: "", remedy };
}

function decisions(scope: "File" | "Hunk", target: Target): Button[] {
  return [
    { title: `$(check)\u00a0Accept ${scope}`, command: `accept${scope}`, target },
    { title: `$(close)\u00a0Reject ${scope}`, command: `reject${scope}`, target },
  ];
}
