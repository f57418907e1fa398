/** The command that runs a team file. */

import { window, workspace, type Uri } from "vscode";
import { here } from "../ui/place";
import { label } from "../ui/text";
import type { Commands, Parts } from "./types";

export function teamCommands({ server }: Parts): Commands {
  return {
    async team() {
      await server.ready();
      const file = await pickFile();
      const inputs = file && (await askInputs(await server.request("teamInputs", { uri: file.toString() })));
      if (file && inputs) await server.call("team", { file: file.fsPath, inputs });
    },
  };
}

async function pickFile(): Promise<Uri | undefined> {
  const found = await workspace.findFiles("**/*team*.{yaml,yml,toml}", "**/node_modules/**", 50);
  const items = found.map((uri) => ({ label: workspace.asRelativePath(uri), uri }));
  const browse = { label: "$(folder-opened) Browse…", uri: undefined };
  const picked = items.length
    ? await window.showQuickPick([...items, browse], { title: "Run Team: which file?" })
    : browse;
  if (picked !== browse) return picked?.uri;
  return (await window.showOpenDialog({ defaultUri: here(), filters: { "Team file": ["yaml", "yml", "toml"] } }))?.[0];
}

/** All are listed, each with its value. Undefined if the user left. */
async function askInputs(own: Record<string, string | null>): Promise<Record<string, string | null> | undefined> {
  const inputs = new Map(Object.entries(own));
  while (inputs.size) {
    const items = [...inputs].map(([name, value]) => ({
      name,
      label: label(name),
      description: value === null ? "needs a value" : label(value),
    }));
    const start = [...inputs.values()].includes(null) ? [] : [{ name: undefined, label: "$(play) Run the team" }];
    const placeHolder = "Pick an input to change it";
    const picked = await window.showQuickPick([...start, ...items], { title: "Run Team: inputs", placeHolder });
    if (!picked) return undefined;
    if (picked.name === undefined) break;
    const box = { title: `Run Team: ${picked.label}`, value: inputs.get(picked.name) ?? "", ignoreFocusOut: true };
    inputs.set(picked.name, (await window.showInputBox(box)) ?? inputs.get(picked.name) ?? null);
  }
  return Object.fromEntries(inputs);
}
