/** An agent's own interface in a terminal. Its proposals come back through the server, like any other. */

import { window, workspace } from "vscode";
import { Problem } from "../ui/notify";
import { here } from "../ui/place";
import type { Commands, Parts } from "./types";

export function terminalCommands({ server }: Parts): Commands {
  return {
    async openAgentInTerminal() {
      const uri = here();
      const folder = (uri && workspace.getWorkspaceFolder(uri)) ?? workspace.workspaceFolders?.[0];
      if (!folder) throw new Problem("Open a folder first: the agent works in a copy of it.");
      const backends = await server.call("listBackends", { uri: folder.uri.toString() });
      const choices = backends
        .filter((backend) => backend.has_terminal)
        .sort((one, other) => Number(other.available) - Number(one.available))
        .map(({ name, description, reason }) => ({ label: name, detail: reason ?? description }));
      const chosen = await window.showQuickPick(choices, { title: "Open Agent in Terminal" });
      if (!chosen) return;
      const command = { shellPath: server.program, shellArgs: ["run", chosen.label], cwd: folder.uri };
      const env = await server.keys.read();
      // VS Code would keep the variables of a terminal that it restores, and so the keys.
      window.createTerminal({ name: `Patchbay: ${chosen.label}`, ...command, env, isTransient: true }).show();
    },
  };
}
