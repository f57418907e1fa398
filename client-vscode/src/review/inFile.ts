/** A small proposal, drawn in the file itself: the lines that go are struck out, and the new ones stand below them. */

import {
  commands,
  CommentMode,
  comments,
  CommentThreadCollapsibleState,
  Disposable,
  EventEmitter,
  MarkdownString,
  OverviewRulerLane,
  Range,
  ThemeColor,
  window,
  workspace,
  type CommentThread,
  type TextDocument,
} from "vscode";
import { awaitsReview, isUndecided, type HunkPlace, type Run } from "../protocol";
import type { RunStore } from "../runs/store";
import type { Server } from "../server/server";
import { fileUri, lineCount, pathsOf, type Span } from "./sides";

const MOST_HUNKS = 5;
const MOST_LINES = 40;
const AFTER_TYPING = 200; // Milliseconds.

export function isSmall(run: Run): boolean {
  const lines = run.hunks.reduce((sum, hunk) => sum + lineCount(hunk.new_text), 0);
  const isText = run.hunks.every(({ kind, path }) => kind === "text" && !path.endsWith(".ipynb"));
  return isText && !run.parent && pathsOf(run).length === 1 && run.hunks.length <= MOST_HUNKS && lines <= MOST_LINES;
}

/** It shows one run at a time. */
export class InFileReview {
  private readonly changes = new EventEmitter<void>();
  readonly onDidChange = this.changes.event;
  // A comment's thread is the only way in the stable API to put lines between those of a file.
  private readonly controller = comments.createCommentController("patchbay.proposed", "Proposed lines");
  private readonly removed = window.createTextEditorDecorationType({
    isWholeLine: true,
    backgroundColor: new ThemeColor("diffEditor.removedLineBackground"),
    textDecoration: "line-through",
    overviewRulerColor: new ThemeColor("editorOverviewRuler.modifiedForeground"),
    overviewRulerLane: OverviewRulerLane.Left,
  });
  private shown: { id: string; document: TextDocument } | undefined;
  private places: HunkPlace[] = [];
  private readonly threads = new Map<number, CommentThread>();
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly server: Server,
    private readonly runs: RunStore,
  ) {}

  watch(): Disposable {
    const follow = () => this.follow().catch((error: unknown) => this.server.log.warn(String(error)));
    return Disposable.from(
      this.controller,
      this.removed,
      this.runs.onDidUpdate(({ run }) => run.id === this.shown?.id && follow()),
      window.onDidChangeVisibleTextEditors(() => this.draw()),
      window.onDidChangeActiveTextEditor(() => this.draw()),
      workspace.onDidCloseTextDocument((document) => document === this.shown?.document && this.hide()),
      workspace.onDidChangeTextDocument(({ document }) => {
        if (document !== this.shown?.document) return;
        clearTimeout(this.timer);
        this.timer = setTimeout(() => void follow(), AFTER_TYPING);
      }),
    );
  }

  async show(run: Run, document: TextDocument): Promise<void> {
    this.hide();
    this.shown = { id: run.id, document };
    await this.follow();
  }

  hide(): void {
    this.shown = undefined;
    this.place([]);
  }

  runIn(document: TextDocument | undefined): Run | undefined {
    return document && document === this.shown?.document ? this.runs.get(this.shown.id) : undefined;
  }

  activeRun(): string | undefined {
    return this.runIn(window.activeTextEditor?.document)?.id;
  }

  spans(run: Run): Span[] {
    return this.places.flatMap(({ id, hunk: number, start, end }) => {
      const hunk = run.hunks.find((each) => each.id === number && isUndecided(each));
      return hunk && id === run.id ? [{ hunk, start, end }] : [];
    });
  }

  /** Ask where the hunks stand in the present text. */
  async follow(): Promise<void> {
    const shown = this.shown;
    const run = this.runIn(shown?.document);
    if (!shown || !run || !awaitsReview(run)) return this.hide();
    const places = await this.server.request("places", { uri: shown.document.uri.toString() });
    if (shown === this.shown) this.place(places);
  }

  /** Lenses are renewed only for a change, as a click on one that is being renewed is lost. */
  private place(places: HunkPlace[]): void {
    const hasChanged = JSON.stringify(places) !== JSON.stringify(this.places);
    this.places = places;
    this.draw();
    if (hasChanged) this.changes.fire();
  }

  private draw(): void {
    const document = this.shown?.document;
    const run = this.runIn(document);
    const spans = run ? this.spans(run) : [];
    const gone = spans.filter(({ start, end }) => start < end).map(({ start, end }) => new Range(start, 0, end - 1, 0));
    for (const editor of window.visibleTextEditors) {
      editor.setDecorations(this.removed, editor.document === document ? gone : []);
    }
    for (const [number, thread] of this.threads) {
      if (spans.some(({ hunk }) => hunk.id === number && hunk.new_text)) continue;
      thread.dispose();
      this.threads.delete(number);
    }
    for (const span of spans) if (run && document && span.hunk.new_text) this.drawNewLines(run, document, span);
    void commands.executeCommand("setContext", "patchbay.reviewingInFile", this.activeRun() !== undefined);
  }

  private drawNewLines(run: Run, document: TextDocument, { hunk, start, end }: Span): void {
    const range = new Range(Math.max(end - 1, 0), 0, Math.max(end - 1, 0), 0);
    const thread = this.threads.get(hunk.id) ?? this.controller.createCommentThread(document.uri, range, []);
    const fence = "`".repeat(Math.max(2, ...(hunk.new_text.match(/`+/g) ?? []).map(({ length }) => length)) + 1);
    const body = new MarkdownString(`${fence}${document.languageId}\n${hunk.new_text.trimEnd()}\n${fence}`);
    if (!this.threads.has(hunk.id)) thread.collapsibleState = CommentThreadCollapsibleState.Expanded;
    this.threads.set(hunk.id, thread);
    Object.assign(thread, {
      range,
      canReply: false,
      label: start < end ? "Instead" : end ? "Added here" : "Added above the first line",
      comments: [{ body, mode: CommentMode.Preview, author: { name: run.backend } }],
    });
  }
}

export function documentOf(run: Run): Thenable<TextDocument> {
  return workspace.openTextDocument(fileUri(run, pathsOf(run)[0] ?? ""));
}
