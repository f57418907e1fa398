/** What the server sends: docs/commands.md describes each field. */

import type { Uri } from "vscode";
import type { Hunk, Run } from "./generated";

export type * from "./generated";

export type Status = Run["status"];

/** One backend's try in a race, or one task of a team. Its `hunks` and `patch` are left out. */
export interface Candidate extends Run {
  chosen?: boolean;
  /** A team's name for it. */
  name?: string;
}

/** What a button acts on: a run, one of its files, or one hunk. */
export interface Target {
  id: string;
  path?: string;
  hunk?: number;
  /** Of the proposal, when the button was drawn. */
  revision?: number;
  /** Source Control passes itself, which has an `id` too. */
  rootUri?: Uri;
}

export function isUndecided(hunk: Hunk): boolean {
  return hunk.state === "pending" || hunk.state === "conflict";
}

/** Only a race's candidates can be chosen, and a finished one that made a change is `superseded`. */
export function canChoose(whole: Run | undefined, candidate: Run): boolean {
  return whole?.kind === "edit" && awaitsReview(whole) && candidate.status === "superseded";
}

/** Those that were undone count as rejected too, but come back by a redo. */
export function canReopen(run: Run, hunk?: Hunk): boolean {
  return (hunk ? [hunk] : run.hunks).some(({ id }) => run.reopenable.includes(id));
}

export function canUndo(run: Run): boolean {
  return run.hunks.some(({ state }) => state === "applied");
}

/** A run that is still being checked does too. */
export function awaitsReview(run: Run): boolean {
  if (run.status === "running") return !run.parent && run.hunks.some(isUndecided);
  return run.status === "proposed" || run.status === "conflict";
}

export function isChecking(run: Run): boolean {
  return run.verification?.state === "running";
}

export function isReplaced(reply: Run): boolean {
  return reply.problems.some(({ code }) => code === "revision_replaced");
}
