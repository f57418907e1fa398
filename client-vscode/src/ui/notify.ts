/** The one way that a message reaches the user. */

import { commands, window } from "vscode";
import { inert } from "./text";

/** Each button's title, with a command and its arguments. */
export type Buttons = Record<string, [command: string, ...args: unknown[]]>;
type Level = "error" | "warning" | "info";

/** The server words its next steps for a terminal. These are the same steps as buttons. */
const REMEDIES: [RegExp, Buttons][] = [
  [/_API_KEY|_OAUTH_TOKEN/, { "Set Key": ["patchbay.ui.setKey"] }],
  [/patchbay trust/, { "Trust Project": ["patchbay.ui.trust"] }],
  [/again on the present text/, { "Do It Again on the Present Text": ["patchbay.ui.again"] }],
  [/accept it with force/, { "Accept Anyway": ["patchbay.ui.acceptAnyway"] }],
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

export function report(error: unknown): void {
  notify("error", messageOf(error), error instanceof Problem ? error.buttons : {});
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
