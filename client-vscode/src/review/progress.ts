/** A review shows its own state: what is left, the verdict, and which hunks are decided. */

import { Disposable, Range, StatusBarAlignment, ThemeColor, window } from "vscode";
import type { Parts } from "../commands/types";
import { awaitsReview, isUndecided, type Hunk } from "../protocol";
import { verdictOf } from "../runs/describe";
import { count, label } from "../ui/text";
import { sideOf, spans } from "./sides";

/** Such as "2 of 3 hunks left". Undefined while none is decided. */
export function whatIsLeft(hunks: Hunk[]): string | undefined {
  const [left, accepted] = [hunks.filter(isUndecided), hunks.filter(({ state }) => state === "applied")];
  if (left.length === hunks.length) return undefined;
  if (left.length) return `${left.length} of ${count(hunks.length, "hunk")} left`;
  return accepted.length === hunks.length ? "accepted" : accepted.length ? "partly accepted" : "rejected";
}

export function showProgress({ runs, review, inFile }: Parts): Disposable {
  const item = window.createStatusBarItem("review", StatusBarAlignment.Left, 0);
  item.name = "Patchbay Review";
  const covered = { isWholeLine: true, backgroundColor: new ThemeColor("editor.background") };
  const looks = {
    applied: window.createTextEditorDecorationType({ isWholeLine: true, opacity: "0.55" }),
    rejected: window.createTextEditorDecorationType({ ...covered, opacity: "0.4", textDecoration: "line-through" }),
  };

  function drawItem(): void {
    const run = runs.get(review.activeRun() ?? inFile.activeRun() ?? review.visibleRuns()[0] ?? "");
    if (!run || !awaitsReview(run)) return item.hide();
    const [verdict, left] = [verdictOf(run), run.hunks.filter(isUndecided)];
    const files = count(new Set(left.map(({ path }) => path)).size, "file");
    const said = verdict ? ` · $(${verdict.icon}) ${label(verdict.text, 48)}` : "";
    item.text = `${count(left.length, "hunk")} left in ${files}${said}`;
    item.tooltip = verdict?.text;
    item.command = {
      title: "",
      command: `patchbay.ui.${verdict?.command ?? "showReport"}`,
      arguments: [{ id: run.id }],
    };
    item.backgroundColor = verdict?.icon === "error" ? new ThemeColor("statusBarItem.errorBackground") : undefined;
    item.show();
  }

  function draw(): void {
    drawItem();
    for (const editor of window.visibleTextEditors) {
      const place = sideOf(editor.document.uri);
      const run = place?.side === "after" ? runs.get(place.id) : undefined;
      if (!place || !run) continue;
      const shown = awaitsReview(run) ? spans(run, place.path).filter(({ start, end }) => end > start) : [];
      for (const [state, look] of Object.entries(looks)) {
        const last = (end: number) => editor.document.lineAt(Math.min(end, editor.document.lineCount) - 1).range.end;
        const decided = shown.filter(({ hunk }) => hunk.state === state);
        editor.setDecorations(
          look,
          decided.map(({ start, end }) => new Range(start, 0, last(end).line, last(end).character)),
        );
      }
    }
  }

  return Disposable.from(
    item,
    ...Object.values(looks),
    runs.onDidChange(draw),
    inFile.onDidChange(drawItem),
    window.tabGroups.onDidChangeTabs(drawItem),
    window.onDidChangeVisibleTextEditors(draw),
  );
}
