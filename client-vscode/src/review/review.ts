/** Open a proposal in the multi-file diff editor, know which one has the keyboard, and close it once it is decided. */

import { createHash } from "node:crypto";
import { commands, Disposable, Range, Selection, window, type Tab, type Uri } from "vscode";
import { awaitsReview, isUndecided, type Run, type Target } from "../protocol";
import type { RunStore } from "../runs/store";
import { label } from "../ui/text";
import { sideOf, sideUri, spans } from "./sides";

/** The input of a multi-file diff's tab, whose class VS Code has not yet made public. */
interface MultiDiff {
  textDiffs?: { modified: Uri }[];
}

export class Review {
  /** Tabs by their title: one that holds only new or deleted files has no `textDiffs` to know it by. */
  private readonly titles = new Map<string, string>();

  constructor(private readonly runs: RunStore) {}

  watch(): Disposable {
    const mark = () => {
      const run = this.runs.get(this.activeRun() ?? "");
      const reviewing = run !== undefined && !run.parent && awaitsReview(run);
      void commands.executeCommand("setContext", "patchbay.reviewing", reviewing);
    };
    mark();
    return Disposable.from(
      window.tabGroups.onDidChangeTabs(mark),
      window.tabGroups.onDidChangeTabGroups(mark),
      this.runs.onDidChange(mark),
      this.runs.onDidUpdate(({ run, before }) => this.renew(run, before)),
      this.runs.onDidUpdate(
        ({ run, before }) => run.status !== before?.status && !awaitsReview(run) && this.close(run),
      ),
    );
  }

  async open(run: Run): Promise<void> {
    const texts = run.hunks.map((hunk) => [hunk.path, hunk.line, hunk.new_text]);
    const fingerprint = createHash("sha256").update(JSON.stringify(texts)).digest("hex").slice(0, 8);
    const files = run.files_changed.map((path) => {
      const has = (kind: string) => run.hunks.some((hunk) => hunk.path === path && hunk.kind === kind);
      const [before, after] = [sideUri(run, path, "before", fingerprint), sideUri(run, path, "after", fingerprint)];
      return [after, has("create") ? undefined : before, has("delete") ? undefined : after];
    });
    const verdict = run.verification?.stale ? null : run.verification;
    const check = verdict ? `${verdict.passed ? "✓" : "✗ Check failed:"} ` : "";
    const title = `${check}${label(run.parent ? run.backend : run.prompt, 32)} #${run.id.slice(-4)}`;
    const stale = this.tabsOf(run.id);
    if (stale.length) await window.tabGroups.close(stale, true);
    this.titles.set(title, run.id);
    await commands.executeCommand("vscode.changes", title, files);
  }

  /** Close a run's review, and its candidates'. */
  async close(run: Run): Promise<void> {
    const tabs = [run, ...run.candidates].flatMap(({ id }) => this.tabsOf(id));
    if (tabs.length) await window.tabGroups.close(tabs);
  }

  /** The line of the proposed text, from one, that the cursor is on. */
  proposedLine(): { id: string; path: string; line: number } | undefined {
    const editor = window.activeTextEditor;
    const place = editor && sideOf(editor.document.uri);
    return place?.side === "after" && editor ? { ...place, line: editor.selection.active.line + 1 } : undefined;
  }

  activeRun(): string | undefined {
    const tab = window.tabGroups.activeTabGroup.activeTab;
    return tab && this.runOf(tab);
  }

  /** The hunk that a key acts on: the undecided one at the cursor or after it, else the first that is left. */
  hunkAtCursor(run: Run): Target | undefined {
    const editor = window.activeTextEditor;
    const place = editor && sideOf(editor.document.uri);
    const near = place?.id === run.id ? spans(run, place).filter(({ hunk }) => isUndecided(hunk)) : [];
    const line = editor?.selection.active.line ?? 0;
    const span = near.find(({ start, end }) => line < Math.max(end, start + 1)) ?? near.at(-1);
    const hunk = span?.hunk ?? run.hunks.find(isUndecided);
    return hunk && { id: run.id, path: hunk.path, hunk: hunk.id };
  }

  /** Put the cursor where the next key will act. */
  revealNext(run: Run): void {
    const editor = window.activeTextEditor;
    const place = editor && sideOf(editor.document.uri);
    const next = this.hunkAtCursor(run);
    const span = place && spans(run, place).find(({ hunk }) => hunk.id === next?.hunk);
    if (!span || place.id !== run.id) return;
    editor.selection = new Selection(span.start, 0, span.start, 0);
    editor.revealRange(new Range(span.start, 0, span.end, 0));
  }

  /** A review holds one revision, and its title a verdict. One that is out of sight is closed rather than redrawn. */
  private async renew(run: Run, before: Run | undefined): Promise<void> {
    const wasAmended = run.revision !== before?.revision && before?.status !== "running";
    const wasChecked = before?.verification?.stale && !run.verification?.stale;
    if (!awaitsReview(run) || run.candidates.length || !(wasAmended || wasChecked)) return;
    await (this.activeRun() === run.id ? this.open(run) : this.close(run));
  }

  private tabsOf(id: string): Tab[] {
    return window.tabGroups.all.flatMap((group) => group.tabs).filter((tab) => this.runOf(tab) === id);
  }

  private runOf(tab: Tab): string | undefined {
    const side = (tab.input as MultiDiff | undefined)?.textDiffs?.[0]?.modified;
    return (side && sideOf(side)?.id) ?? this.titles.get(tab.label.replace(/ \([^(]*\)$/, ""));
  }
}
