/** What each conversation needs of the user, as the server orders it. */

import { commands, Disposable, EventEmitter, window, workspace } from "vscode";
import { awaitsReview, canReopen, canUndo, isChecking, type InboxEntry, type Run } from "../protocol";
import type { Server } from "../server/server";
import { oneAtATime } from "../ui/timing";
import type { RunStore } from "./store";

/** The palette shows a command only while there is a run that it could act on. */
const CONTEXTS: Record<string, (run: Run) => unknown> = {
  hasRun: () => true,
  hasProposal: awaitsReview,
  hasRunning: (run) => run.status === "running" || isChecking(run),
  hasChange: (run) => awaitsReview(run) || canUndo(run),
  hasLanded: canUndo,
  hasUndone: (run) => run.hunks.some((hunk) => hunk.state === "rejected" && !canReopen(run, hunk)),
  hasRejected: (run) => canReopen(run),
  hasTried: (run) => run.tried,
  hasRace: (run) => run.kind === "edit" && run.candidates.length && awaitsReview(run),
};

export class Inbox {
  private readonly changes = new EventEmitter<void>();
  readonly onDidChange = this.changes.event;
  entries: InboxEntry[] = [];
  private readonly contexts = new Map<string, boolean>();

  constructor(
    private readonly server: Server,
    private readonly runs: RunStore,
  ) {}

  readonly refresh = oneAtATime(async () => {
    if (this.server.state !== "running") return;
    const entries = await this.server.call("inbox").catch(() => this.entries); // The status bar says what is wrong.
    await Promise.allSettled(entries.map(({ run }) => this.runs.fetch(run)));
    this.entries = entries;
    this.changes.fire();
  });

  watch(): Disposable {
    // A commit by hand finishes a run too.
    const commits = workspace.createFileSystemWatcher("**/.git/logs/HEAD");
    const traits = (run?: Run) => String([run?.status, run?.question?.id, run?.tried, run && awaitsReview(run)]);
    return Disposable.from(
      commits,
      commits.onDidChange(this.refresh),
      this.server.onDidChange(this.refresh),
      window.onDidChangeWindowState(({ focused }) => focused && this.refresh()),
      this.runs.onDidUpdate(({ run, before }) => {
        if (run.status !== "running" || traits(run) !== traits(before)) void this.refresh();
      }),
      this.runs.onDidChange(() => this.setContexts()),
    );
  }

  needy(): InboxEntry[] {
    return this.entries.filter(({ needs }) => needs);
  }

  private setContexts(): void {
    const runs = this.runs.list();
    const fitting = Object.entries(CONTEXTS).map(([name, fits]) => [name, runs.some(fits)] as const);
    for (const [name, value] of [...fitting, ["hasQuestion", this.runs.asking().length > 0] as const]) {
      if (this.contexts.get(name) !== value) void commands.executeCommand("setContext", `patchbay.${name}`, value);
      this.contexts.set(name, value);
    }
  }
}
