/** What the conversation view and its script say to each other. */

import type { Question, Remark, TodoItem } from "../generated";

export interface Button {
  title: string;
  command: string;
  argument?: unknown;
  isPrimary?: boolean;
  /** Small print beside the title. */
  detail?: string;
}

/** Something that happened in a run. The pieces of one `text` join up. */
export interface Step {
  kind: "text" | "tool" | "check" | "user";
  text: string;
}

export interface TurnCard {
  id: string;
  isRunning: boolean;
  /** Its agent hears only that. */
  isInTerminal: boolean;
  prompt: string;
  /** What was said between the prompt and the closing words. */
  remarks: Remark[];
  words: string;
  todo: TodoItem[];
  /** With the run that asks, which may be a part of this one. */
  question: (Question & { run: string; backend: string }) | null;
  notes: { level: string; text: string; command: string }[];
  /** The end of a failed check's output. */
  failure: string;
  files: Button[];
  buttons: Button[];
  canRewindTo: boolean;
  facts: string;
}

export interface ConversationState {
  id: string | undefined;
  turns: TurnCard[];
  earlier: Button[];
  slashCommands: string[];
  backend: string;
  model: string;
  /** Who pays, and what has been spent. */
  cost: string;
}

export interface PastedImage {
  name: string;
  base64: string;
}

export interface Prompt {
  kind: "edit" | "ask";
  text: string;
  images: PastedImage[];
  withSubject: boolean;
}

export type ToScript =
  | { type: "state"; state: ConversationState }
  | { type: "steps"; run: string; steps: Step[] }
  | { type: "stage"; run: string; text: string }
  | { type: "subject"; name: string | undefined }
  | { type: "paths"; query: string; paths: string[] }
  | { type: "sent"; isTaken: boolean }
  | { type: "drafts"; conversation: string | undefined; texts: Record<string, string> }
  | { type: "focus" };

export type FromScript =
  | { type: "ready" }
  | { type: "send"; prompt: Prompt }
  | { type: "press"; command: string; argument: unknown }
  | { type: "choose"; what: "backend" | "model" }
  | { type: "draft"; conversation: string | undefined; name: string; text: string }
  | { type: "open"; address: string }
  | { type: "findPaths"; query: string };
