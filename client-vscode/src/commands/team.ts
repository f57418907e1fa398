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
      const inputs = file && (await askInputs());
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

/** One box for each input, so that a value needs no quoting. */
async function askInputs(): Promise<Record<string, string> | undefined> {
  const inputs: Record<string, string> = {};
  for (;;) {
    const given = Object.keys(inputs).join(", ");
    const text = await window.showInputBox({
      title: `Run Team: inputs${given && ` (given: ${label(given)})`}`,
      placeHolder: "name=value, or nothing to start with the file's own values",
      ignoreFocusOut: true,
      validateInput: (value) => (!value.trim() || /^\s*[\w-]+\s*=/.test(value) ? undefined : "Write name=value."),
    });
    if (!text?.trim()) return text === undefined ? undefined : inputs;
    inputs[text.slice(0, text.indexOf("=")).trim()] = text.slice(text.indexOf("=") + 1).trim();
  }
}
