/** Comments on the proposed lines. They are collected, and go back to the agent as one refinement. */

import {
  commands,
  CommentMode,
  comments,
  Disposable,
  EventEmitter,
  Range,
  workspace,
  type CommentReply,
  type CommentThread,
  type TextDocumentChangeEvent,
} from "vscode";
import type { Drafts } from "../conversation/drafts";
import { awaitsReview, type Run } from "../protocol";
import type { RunStore } from "../runs/store";
import { notify } from "../ui/notify";
import { count } from "../ui/text";
import { sideOf, sideUri } from "./sides";

const ID = "patchbay.comments";

interface LineComment {
  path: string;
  line: number;
  text: string;
}

export class LineComments {
  private readonly changes = new EventEmitter<void>();
  readonly onDidChange = this.changes.event;
  private readonly controller = comments.createCommentController(ID, "Patchbay");
  private readonly threads = new Map<CommentThread, string[]>();

  /** The runs whose stored comments have been read. */
  private readonly restored = new Set<string>();

  constructor(
    private readonly runs: RunStore,
    private readonly drafts: Drafts,
  ) {
    this.onDidChange(() => commands.executeCommand("setContext", "patchbay.hasComments", this.threads.size > 0));
    this.controller.options = { prompt: "Add to this comment", placeHolder: "What should be different here?" };
    this.controller.commentingRangeProvider = {
      provideCommentingRanges: async ({ uri, lineCount }) => {
        const place = sideOf(uri);
        const run = place?.side === "after" ? await runs.fetch(place.id) : undefined;
        if (run && awaitsReview(run)) await this.restore(run);
        return run && awaitsReview(run) && !run.parent ? [new Range(0, 0, lineCount - 1, 0)] : [];
      },
    };
  }

  watch(): Disposable {
    return Disposable.from(
      this.controller,
      commands.registerCommand("patchbay.ui.addComment", (reply: CommentReply) => this.add(reply)),
      commands.registerCommand("patchbay.ui.removeComment", (thread: CommentThread) => this.remove([thread])),
      workspace.onDidChangeTextDocument((event) => this.follow(event)),
      this.runs.onDidLoad(() =>
        Promise.allSettled(
          this.runs
            .list()
            .filter(awaitsReview)
            .map((run) => this.restore(run)),
        ),
      ),
      this.runs.onDidUpdate(({ run, before }) => {
        const left = before && awaitsReview(before) && !awaitsReview(run) ? this.of(run.id).length : 0;
        const send: [string, object] = ["patchbay.ui.sendComments", { id: run.id }];
        if (left) notify("warning", `The agent has not seen your ${count(left, "comment")}.`, { Send: send });
      }),
    );
  }

  of(id: string): LineComment[] {
    return this.threadsOf(id).map((thread) => ({
      path: sideOf(thread.uri)?.path ?? "",
      line: thread.range.start.line + 1,
      text: this.threads.get(thread)?.join("\n") ?? "",
    }));
  }

  /** For a turn that is no refinement of that run. */
  inWords(id: string | undefined): string[] {
    return this.of(id ?? "").map(
      ({ path, line, text }) => `About line ${line} of ${path}, as you proposed it: ${text}`,
    );
  }

  /** What stands in a comment's box and was not added. VS Code does not tell which line that is at. */
  unadded(): string[] {
    const boxes = workspace.textDocuments.filter(({ uri }) => uri.scheme === "comment" && uri.authority === ID);
    return boxes.map((box) => box.getText().trim()).filter(Boolean);
  }

  forget(id: string): void {
    this.remove(this.threadsOf(id));
  }

  private add({ thread, text }: CommentReply): void {
    const texts = [...(this.threads.get(thread) ?? []), text];
    this.threads.set(thread, texts);
    thread.comments = texts.map((body) => ({ body, mode: CommentMode.Preview, author: { name: "You" } }));
    thread.label = "Not sent yet";
    this.changed([thread]);
  }

  private remove(threads: CommentThread[]): void {
    threads.forEach((thread) => this.threads.delete(thread));
    this.changed(threads);
    threads.forEach((thread) => thread.dispose());
  }

  /** VS Code moves the box with its line, and does not tell. */
  private follow({ document, contentChanges }: TextDocumentChangeEvent): void {
    const here = [...this.threads.keys()].filter(({ uri }) => uri.toString() === document.uri.toString());
    for (const thread of here) {
      let { line } = thread.range.start;
      const above = contentChanges.filter(({ range }) => range.end.isBeforeOrEqual(thread.range.start));
      for (const { range, text } of above) line += text.split("\n").length - 1 - (range.end.line - range.start.line);
      if (line !== thread.range.start.line) thread.range = new Range(line, 0, line, 0);
    }
    if (here.length) this.changed(here);
  }

  private changed(threads: CommentThread[]): void {
    for (const id of new Set(threads.map(({ uri }) => sideOf(uri)?.id ?? ""))) {
      const [run, left] = [this.runs.get(id), this.of(id)];
      if (run) this.drafts.keep(run.conversation, `comments/${id}`, left.length ? JSON.stringify(left) : "");
    }
    this.changes.fire();
  }

  private async restore({ id, conversation }: Run): Promise<void> {
    if (this.restored.has(id)) return;
    this.restored.add(id);
    const stored = (await this.drafts.of(conversation))[`comments/${id}`] ?? "[]";
    for (const { path, line, text } of JSON.parse(stored) as LineComment[]) {
      const where = new Range(line - 1, 0, line - 1, 0);
      this.add({ thread: this.controller.createCommentThread(sideUri({ id, path, side: "after" }), where, []), text });
    }
  }

  private threadsOf(id: string): CommentThread[] {
    return [...this.threads.keys()].filter(({ uri }) => sideOf(uri)?.id === id);
  }
}
