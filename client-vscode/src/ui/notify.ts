/** The one way that a message reaches the user. */

import { commands, window } from "vscode";
import type { ServerProblem } from "../protocol";
import { inert } from "./text";
import { inEditorWords } from "./wording";

/** Each button's title, with a command and its arguments. */
export type Buttons = Record<string, [command: string, ...args: unknown[]]>;
type Level = "error" | "warning" | "info";

const DOCTOR: Buttons = { Doctor: ["patchbay.ui.doctor"] };
const SET_KEY: Buttons = { "Set Key": ["patchbay.ui.setKey"] };

/** The next steps that only the extension can take. The server sends its own as remedies. */
const OWN_REMEDIES: Partial<Record<ServerProblem["code"], Buttons>> = {
  not_ready: { ...SET_KEY, "Select Backend": ["patchbay.ui.selectBackend"], ...DOCTOR },
  bad_credentials: SET_KEY,
  untrusted: { "Trust Project": ["patchbay.ui.trust"] },
};

/** An error whose next step is a button. */
export class Problem extends Error {
  constructor(
    message: string,
    readonly buttons: Buttons = {},
  ) {
    super(message);
  }
}

export function notify(level: Level, message: string, buttons: Buttons = {}): void {
  const show = {
    error: window.showErrorMessage,
    warning: window.showWarningMessage,
    info: window.showInformationMessage,
  };
  void show[level](inert(message).replace(/\s*\n\s*/g, " ⏎ "), ...Object.keys(buttons)).then((title) => {
    const chosen = title === undefined ? undefined : buttons[title];
    return chosen && commands.executeCommand(...chosen);
  });
}

export function remedyButtons(problems: ServerProblem[]): Buttons {
  const buttons: Buttons = {};
  for (const { title, command, argument } of problems.flatMap((problem) => problem.remedies)) {
    buttons[title] ??= [command, argument];
  }
  return problems.reduce((all, { code }) => ({ ...all, ...OWN_REMEDIES[code] }), buttons);
}

export function report(error: unknown): void {
  notify("error", inEditorWords(messageOf(error)), error instanceof Problem ? error.buttons : {});
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
