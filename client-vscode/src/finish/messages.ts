/** What the Finish Session page and its script say to each other. */

import type { PlannedCommit, Remedy } from "../generated";

export interface FinishChoices {
  squash: boolean;
  include_mine: boolean;
  leave_out: string[];
  /** The messages that the user has edited: by run, and that of one commit for all. */
  messages: Record<string, string>;
  message?: string;
  add?: string[];
  omit?: string[];
  amend?: boolean;
  fixup?: string;
}

export interface FinishPreview {
  project: string;
  runs: { id: string; title: string; note: string }[];
  planned: PlannedCommit[];
  problems: { text: string; remedies: Remedy[] }[];
  /** The branch's latest, which a fixup can be for. */
  commits: { id: string; subject: string }[];
  needsMine: boolean;
  needsSaving: boolean;
}

export type FromScript =
  | { type: "preview" | "finish" | "save"; choices: FinishChoices }
  | { type: "remedy"; choices: FinishChoices; remedy: Remedy };
export type ToScript =
  | { type: "preview"; preview: FinishPreview }
  | { type: "stale" }
  | { type: "progress"; stage?: string; output?: string };
