/** What the server sends: docs/commands.md describes each field. */

export type Status =
  | "running"
  | "proposed"
  | "applied"
  | "rejected"
  | "conflict"
  | "superseded"
  | "no_change"
  | "answered"
  | "failed"
  | "cancelled"
  | "interrupted"
  | "undone";

export interface Hunk {
  id: number;
  path: string;
  line: number;
  old_text: string;
  new_text: string;
  state: "pending" | "applied" | "rejected" | "conflict";
  kind: string;
}

export interface Verification {
  passed: boolean;
  attempts: number;
  output: string;
  failed_before: boolean | null;
}

export interface Feedback {
  validity: "valid" | "invalid" | "unknown";
  score: number | null;
  feedback: string;
}

export interface Remedy {
  title: string;
  command: string;
  argument: Record<string, unknown>;
}

export interface ServerProblem {
  code: string;
  message: string;
  remedies: Remedy[];
}

export interface Finished {
  commits: string[];
  planned: { runs: string[]; message: string; patch: string }[];
  error: string | null;
}

export interface Brief {
  id: string;
  status: Status;
  backend: string;
  model?: string | null;
  cost: number | null;
  verification?: Verification | null;
  error?: string | null;
}

/** One backend's try in a race, or one task of a team. */
export interface Candidate extends Brief {
  chosen?: boolean;
  /** A team's name for it. */
  name?: string;
}

export interface Run extends Brief {
  project: string;
  prompt: string;
  kind: "edit" | "ask" | "team";
  started: number;
  output: string;
  files_changed: string[];
  hunks: Hunk[];
  feedback: Feedback | null;
  commit: string | null;
  branch_commit: string | null;
  parent: string | null;
  candidates: Candidate[];
  warnings: string[];
  problems: ServerProblem[];
  log: string | null;
}

export interface Output {
  id: string;
  kind: "text" | "tool";
  text: string;
}

export interface Contents {
  before: string | null;
  after: string | null;
}

export interface Backend {
  name: string;
  description: string;
  available: boolean;
  reason: string | null;
}

export interface ProjectStatus {
  backend: string | null;
  model: string | null;
  auth: "api_key" | "bedrock" | "oauth" | "inherit" | null;
  available: boolean;
  reason: string | null;
  cost_today: number | null;
  unfinished: number;
}

/** Each of the server's commands, without its `patchbay.`, and its reply. */
export interface Replies {
  edit: Run;
  ask: Run;
  refine: Run;
  race: Run;
  team: Run;
  show: Run;
  accept: Run;
  reject: Run;
  cancel: Run;
  undo: Run;
  redo: Run;
  choose: Run;
  runs: Run[];
  finishSession: Finished;
  listBackends: Backend[];
  trust: { trusted: boolean };
  status: ProjectStatus;
  doctor: { text: string };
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
export function canChoose(whole: Run | undefined, candidate: Brief): boolean {
  return whole?.kind === "edit" && awaitsReview(whole) && candidate.status === "superseded";
}

export function awaitsReview(run: Brief): boolean {
  return run.status === "proposed" || run.status === "conflict";
}
