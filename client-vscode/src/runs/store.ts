/** The newest record of each run that this window has heard of. */

import { EventEmitter, Uri } from "vscode";
import type { Candidate, Run } from "../protocol";
import type { Server } from "../server/server";

const LISTED = 50;

export interface Update {
  run: Run;
  before: Run | undefined;
}

export class RunStore {
  private readonly updates = new EventEmitter<Update>();
  private readonly changes = new EventEmitter<void>();
  private readonly loads = new EventEmitter<void>();
  /** News from the server, as opposed to history that was loaded. */
  readonly onDidUpdate = this.updates.event;
  readonly onDidChange = this.changes.event;
  /** A server has started, and has told what became of the earlier runs. */
  readonly onDidLoad = this.loads.event;
  private readonly runs = new Map<string, Run>();

  constructor(private readonly server: Server) {
    server.onRun((run) => {
      const before = this.runs.get(run.id);
      this.runs.delete(run.id);
      this.runs.set(run.id, run);
      this.changes.fire();
      this.updates.fire({ run, before });
    });
    let state = server.state;
    server.onDidChange(() => {
      if (server.state === "running" && state !== "running") {
        this.reload().then(
          () => this.loads.fire(),
          (error: unknown) => server.log.warn(String(error)),
        );
      }
      state = server.state;
    });
  }

  /** Newest first. A race's candidates stand under it. */
  list(): Run[] {
    return [...this.runs.values()].filter((run) => !run.parent).sort((a, b) => b.started - a.started);
  }

  /** Those whose agent waits for an answer, the oldest first. */
  asking(): Run[] {
    return [...this.runs.values()].filter((run) => run.question).sort((a, b) => a.started - b.started);
  }

  /** A race's candidates or a team's tasks. Its record lists them only once they are over. */
  partsOf(whole: Run): Candidate[] {
    const listed = new Set(whole.candidates.map(({ id }) => id));
    return [
      ...whole.candidates,
      ...[...this.runs.values()].filter((run) => run.parent === whole.id && !listed.has(run.id)),
    ];
  }

  /** The turns that this window knows of, oldest first, without those that were rewound. */
  knownTurns(conversation: string): Run[] {
    return this.list()
      .filter((run) => run.conversation === conversation && !run.rewound)
      .reverse();
  }

  async turnsOf({ conversation, project }: Run): Promise<Run[]> {
    const all = await this.server.call("conversations", { uri: Uri.file(project).toString(), limit: 1000 });
    await Promise.all(all.find(({ id }) => id === conversation)?.runs.map((id) => this.fetch(id)) ?? []);
    return this.knownTurns(conversation);
  }

  /** Of the runs that fit, the one that the server last spoke of: the subject of its message. */
  latest(fits: (run: Run) => boolean): Run | undefined {
    return [...this.runs.values()].reverse().find(fits);
  }

  /** A conversation goes by its first words: the later ones are often "Do that." */
  titleOf(run: Run): string {
    const { conversation, prompt } = this.runs.get(run.parent ?? "") ?? run;
    return this.runs.get(conversation)?.prompt ?? prompt;
  }

  /** With its rewound turns, which were paid for too. */
  costOf(conversation: string): number {
    const turns = this.list().filter((run) => run.conversation === conversation);
    return Math.max(0, ...turns.map((run) => run.conversation_cost ?? 0));
  }

  get(id: string): Run | undefined {
    return this.runs.get(id);
  }

  /** Without an id, the run that the server would show. */
  async fetch(id?: string): Promise<Run> {
    const known = id === undefined ? undefined : this.runs.get(id);
    if (known) return known;
    const run = await this.server.call("show", { id });
    if (!this.runs.has(run.id)) this.runs.set(run.id, run);
    return run;
  }

  async reload(): Promise<void> {
    const before = new Map(this.runs);
    for (const run of await this.server.call("runs", { limit: LISTED })) {
      // News that came meanwhile may be newer than this reply.
      if (this.runs.get(run.id) === before.get(run.id)) this.runs.set(run.id, run);
    }
    this.changes.fire();
  }
}
