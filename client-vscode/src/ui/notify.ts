/** The one way that a message reaches the user. */

import { commands, window } from "vscode";
import type { ServerProblem } from "../protocol";
import { inert } from "./text";

/** Each button's title, with a command and its arguments. */
export type Buttons = Record<string, [command: string, ...args: unknown[]]>;
type Level = "error" | "warning" | "info";

/** The server words its next steps for a terminal. These are the same steps as buttons. */
const REMEDIES: [RegExp, Buttons][] = [
  [/_API_KEY|_OAUTH_TOKEN/, { "Set Key": ["patchbay.ui.setKey"] }],
  [/patchbay trust/, { "Trust Project": ["patchbay.ui.trust"] }],
  [/patchbay doctor/, { Doctor: ["patchbay.ui.doctor"] }],
];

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
  const offered = REMEDIES.reduce((all, [sign, more]) => (sign.test(message) ? { ...all, ...more } : all), buttons);
  const show = {
    error: window.showErrorMessage,
    warning: window.showWarningMessage,
    info: window.showInformationMessage,
  };
  void show[level](inert(message), ...Object.keys(offered)).then((title) => {
    const chosen = title === undefined ? undefined : offered[title];
    return chosen && commands.executeCommand(...chosen);
  });
}

export function remedyButtons(problems: ServerProblem[]): Buttons {
  const buttons: Buttons = {};
  for (const { title, command, argument } of problems.flatMap((problem) => problem.remedies)) {
    buttons[title] ??= [command, argument];
  }
  return buttons;
}

export function report(error: unknown): void {
  notify("error", messageOf(error), error instanceof Problem ? error.buttons : {});
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
