/** Comments on the proposed lines. They are collected, and go back to the agent as one refinement. */

import {
  commands,
  CommentMode,
  comments,
  Disposable,
  EventEmitter,
  Range,
  type CommentReply,
  type CommentThread,
} from "vscode";
import { awaitsReview } from "../protocol";
import type { RunStore } from "../runs/store";
import { notify } from "../ui/notify";
import { count } from "../ui/text";
import { sideOf } from "./sides";

interface LineComment {
  path: string;
  line: number;
  text: string;
}

export class LineComments {
  private readonly changes = new EventEmitter<void>();
  readonly onDidChange = this.changes.event;
  private readonly controller = comments.createCommentController("patchbay.comments", "Patchbay");
  private readonly threads = new Map<CommentThread, string[]>();

  constructor(private readonly runs: RunStore) {
    this.onDidChange(() => commands.executeCommand("setContext", "patchbay.hasComments", this.threads.size > 0));
    this.controller.options = { prompt: "Add to this comment", placeHolder: "What should be different here?" };
    this.controller.commentingRangeProvider = {
      provideCommentingRanges: async ({ uri, lineCount }) => {
        const place = sideOf(uri);
        const run = place?.side === "after" ? await runs.fetch(place.id) : undefined;
        return run && awaitsReview(run) && !run.parent ? [new Range(0, 0, lineCount - 1, 0)] : [];
      },
    };
  }

  watch(): Disposable {
    return Disposable.from(
      this.controller,
      commands.registerCommand("patchbay.ui.addComment", (reply: CommentReply) => this.add(reply)),
      commands.registerCommand("patchbay.ui.removeComment", (thread: CommentThread) => this.remove([thread])),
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

  forget(id: string): void {
    this.remove(this.threadsOf(id));
  }

  private add({ thread, text }: CommentReply): void {
    const texts = [...(this.threads.get(thread) ?? []), text];
    this.threads.set(thread, texts);
    thread.comments = texts.map((body) => ({ body, mode: CommentMode.Preview, author: { name: "You" } }));
    thread.label = "Not sent yet";
    this.changes.fire();
  }

  private remove(threads: CommentThread[]): void {
    for (const thread of threads) {
      this.threads.delete(thread);
      thread.dispose();
    }
    this.changes.fire();
  }

  private threadsOf(id: string): CommentThread[] {
    return [...this.threads.keys()].filter(({ uri }) => sideOf(uri)?.id === id);
  }
}
