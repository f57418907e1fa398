/** Which hunk a key acts on. It is always one that is on the screen; otherwise the key moves there. */

import {
  Range,
  Selection,
  TabInputText,
  TabInputTextDiff,
  TextEditorRevealType,
  window,
  type TextEditor,
} from "vscode";
import { isUndecided, type Hunk, type Run } from "../protocol";
import type { InFileReview } from "./inFile";
import type { Review } from "./review";
import { pathsOf, sideOf, spans, type Span } from "./sides";

interface View {
  editor: TextEditor;
  spans: Span[];
}

export class Aim {
  constructor(
    private readonly review: Review,
    private readonly inFile: InFileReview,
  ) {}

  /** The undecided one at the cursor or, failing that, the nearest below it. */
  seenHunk(run: Run): Hunk | undefined {
    const view = this.viewOf(run);
    if (!view) return undefined;
    const seen = view.spans.filter((span) => isUndecided(span.hunk) && isOnScreen(view.editor, span));
    const { line } = view.editor.selection.active;
    return (seen.find(({ start, end }) => line < Math.max(end, start + 1)) ?? seen[0])?.hunk;
  }

  /** To the nearest undecided hunk in that direction, going round at the end. A step of zero may stay in a hunk. */
  async move(run: Run, step: -1 | 0 | 1): Promise<void> {
    const view = this.viewOf(run);
    const line = view?.editor.selection.active.line ?? 0;
    const here = view?.spans ?? [];
    const order = step < 0 ? [...run.hunks].reverse() : run.hunks;
    const isPassed = ({ start, end }: Span) =>
      step < 0 ? start >= line : step > 0 ? start <= line : Math.max(end, start + 1) <= line;
    const passed = new Set(here.filter(isPassed).map(({ hunk }) => hunk.id));
    const first = Math.max(
      order.findIndex((hunk) => hunk.path === here[0]?.hunk.path),
      0,
    );
    const ahead = order.slice(first).filter(({ id }) => !passed.has(id));
    const next = [...ahead, ...order].find(isUndecided);
    if (next) await this.reveal(run, next);
  }

  async reveal(run: Run, hunk: Hunk): Promise<void> {
    const view = this.viewOf(run);
    const isIt = (span: Span) => span.hunk.id === hunk.id;
    const span = view?.spans.find(isIt);
    if (!view || !span) return this.review.openFile(run, hunk.path, spans(run, hunk.path).find(isIt)?.start ?? 0);
    view.editor.selection = new Selection(span.start, 0, span.start, 0);
    view.editor.revealRange(new Range(span.start, 0, span.start, 0), TextEditorRevealType.InCenterIfOutsideViewport);
  }

  /** Where several files stand one below the other, VS Code does not tell which lines are on the screen. */
  private viewOf(run: Run): View | undefined {
    const editor = window.activeTextEditor;
    if (editor && this.inFile.activeRun() === run.id) return { editor, spans: this.inFile.spans(run) };
    const place = editor && sideOf(editor.document.uri);
    const input = window.tabGroups.activeTabGroup.activeTab?.input;
    const isAlone =
      input instanceof TabInputTextDiff || (pathsOf(run).length === 1 && !(input instanceof TabInputText));
    return editor && place?.id === run.id && place.side === "after" && isAlone
      ? { editor, spans: spans(run, place.path) }
      : undefined;
  }
}

/** Lines that are only removed are drawn above `start`, so the line before it counts too. */
function isOnScreen({ visibleRanges }: TextEditor, { start, end }: Span): boolean {
  const [first, last] = start === end ? [start - 1, start] : [start, end - 1];
  return visibleRanges.some((range) => range.start.line <= last && first <= range.end.line);
}
