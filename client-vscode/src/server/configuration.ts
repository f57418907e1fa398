/** The settings that go to the server: only those that the user set, so that a default never hides a settings file. */

import { ConfigurationTarget, workspace, type Uri } from "vscode";

type Table = Record<string, unknown>;

const CLIENT_KEYS = ["serverPath", "reviewInFile", "trace"]; // The language client reads `trace`.
const ADDITIVE_KEYS = ["exclude", "actions"];

export function chosenSettings(scope?: Uri): Table {
  const found = workspace.getConfiguration(undefined, scope).inspect<Table>("patchbay");
  const all = [found?.globalValue, found?.workspaceValue, found?.workspaceFolderValue]
    .filter(isTable)
    .reduce(layOver, {});
  return Object.fromEntries(Object.entries(all).filter(([key]) => !CLIENT_KEYS.includes(key)));
}

/** As it is set in VS Code, in the scope that `setSetting` writes to. */
export function ownSetting<Value>(key: string, scope?: Uri): Value | undefined {
  const found = workspace.getConfiguration("patchbay", scope).inspect<Value>(key);
  return found?.workspaceFolderValue ?? found?.workspaceValue ?? found?.globalValue;
}

/** Change a setting where it is now decided, so that the change takes effect. A model is set beside its backend. */
export async function setSetting(key: string, value: unknown, scope?: Uri): Promise<void> {
  const settings = workspace.getConfiguration("patchbay", scope);
  const found = [key, ...(key === "model" && value ? ["backend"] : [])].map((each) => settings.inspect(each));
  let target = ConfigurationTarget.Global;
  if (found.some((each) => each?.workspaceValue !== undefined)) target = ConfigurationTarget.Workspace;
  if (found.some((each) => each?.workspaceFolderValue !== undefined)) target = ConfigurationTarget.WorkspaceFolder;
  await settings.update(key, value, target);
}

/** VS Code's scopes reach the server as one layer, so they are joined here by the server's rules for layers. */
function layOver(weak: Table, strong: Table): Table {
  const otherBackend = weak.backend && strong.backend && weak.backend !== strong.backend;
  const joined = merge(otherBackend ? { ...weak, model: null, debug_model: null } : weak, strong);
  for (const key of ADDITIVE_KEYS) {
    const [first, second] = [weak[key], strong[key]];
    if (Array.isArray(first) && Array.isArray(second)) {
      const items = [first, second].flat() as unknown[];
      joined[key] = [...new Map(items.map((item) => [isTable(item) ? item.name : item, item])).values()];
    }
  }
  return joined;
}

function merge(weak: Table, strong: Table): Table {
  const joined = { ...weak };
  for (const [key, value] of Object.entries(strong)) {
    const old = joined[key];
    joined[key] = isTable(old) && isTable(value) ? merge(old, value) : (value ?? old);
  }
  return joined;
}

function isTable(value: unknown): value is Table {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
