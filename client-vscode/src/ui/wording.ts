/** The server names its next steps as a terminal has them. This gives them the names that they have here. */

import { workspace } from "vscode";
import { KEYS } from "../server/keys";

export const PAYERS = {
  api_key: "API key",
  bedrock: "AWS Bedrock",
  oauth: "subscription",
  inherit: "agent's own settings",
};

/** What stands for each command of the `patchbay` program. */
const COMMANDS: Record<string, string> = {
  check: "“Patchbay: Check Again”",
  doctor: "“Patchbay: Doctor”",
  finish: "“Patchbay: Finish Session”",
  install: "“Patchbay: Install Agent”",
  log: "The inbox",
  status: "The inbox",
  stop: "`patchbay stop` in a terminal",
  trust: "“Patchbay: Trust Project”",
};
const KEY = Object.keys(KEYS).join("|");
const SET_KEYS = new RegExp(
  `\\b([Ss])et ((?:${KEY})(?: or (?:${KEY}))*)\\b(?: to a valid one)?((?:,| or) (?=[A-Z]+_))?`,
  "g",
);

export function inEditorWords(text: string): string {
  return text
    .replace(/`patchbay check --use '([^`]*)'`/g, "The button “Use $1 as the Check”")
    .replace(/`patchbay (\w+)[^`]*`/g, (whole, command: string) => COMMANDS[command] ?? whole)
    .replace(SET_KEYS, storeKeys)
    .replace(/`([\w.]+)`/g, (whole, key: string) =>
      workspace.getConfiguration("patchbay").has(key) ? settingTitle(key) : whole,
    )
    .replace(/(?<=set )backends\.\w+\.\w+/g, "patchbay.$& in settings.json");
}

function storeKeys(_: string, s: string, names: string, otherVariables?: string): string {
  const labels = names.split(" or ").map((name) => KEYS[name as keyof typeof KEYS]);
  return `${s}tore your ${labels.join(" or ")} with “Patchbay: Set Key”${otherVariables ? ", or set " : ""}`;
}

/** As the Settings page spells it. */
function settingTitle(key: string): string {
  const words = ["patchbay", ...key.split(".")].map((word) => word.charAt(0).toUpperCase() + word.slice(1));
  return `“${words.slice(0, -1).join(" › ")}: ${words.at(-1)}”`;
}
