/** What the server sends: docs/commands.md describes each field. */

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
}

export function isUndecided(hunk: Hunk): boolean {
  return hunk.state === "pending" || hunk.state === "conflict";
}

/** Only a race's candidates can be chosen, and a finished one that made a change is `superseded`. */
export function canChoose(whole: Run | undefined, candidate: Run): boolean {
  return whole?.kind === "edit" && awaitsReview(whole) && candidate.status === "superseded";
}

export function awaitsReview(run: Run): boolean {
  return run.status === "proposed" || run.status === "conflict";
}
