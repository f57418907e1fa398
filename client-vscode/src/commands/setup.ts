/** The commands that set Patchbay up and look after it. */

import { setTimeout } from "node:timers/promises";
import { commands, ProcessExecution, Task, tasks, TaskScope, window } from "vscode";
import { KEYS } from "../server/keys";
import { notify } from "../ui/notify";
import { showPage } from "../ui/page";
import { here, projectHere } from "../ui/place";
import { inEditorWords } from "../ui/wording";
import type { Commands, Parts } from "./types";

export function setupCommands({ context, server }: Parts): Commands {
  async function doctor(live: boolean): Promise<void> {
    const reply = server.call("doctor", { uri: projectHere().toString(), live });
    window.setStatusBarMessage(
      "$(loading~spin) Patchbay: checking",
      reply.catch(() => undefined),
    );
    showPage("Patchbay Doctor", inEditorWords((await reply).text));
  }

  return {
    restart: () => server.restart(),
    showServerLog: () => server.log.show(true),
    menu: () => commands.executeCommand("workbench.action.quickOpen", ">Patchbay: "),
    doctor: () => doctor(false),
    tryBackend: () => doctor(true),

    /** VS Code reads extensions' walkthroughs on first use, and opens its own until it has: so touch a step first. */
    async walkthrough() {
      const id = `${context.extension.id}#start`;
      const mark = (how: string) =>
        commands.executeCommand(`welcome.markStep${how}`, `${id}#server`).then(
          () => true,
          () => false,
        );
      for (let tries = 0; tries < 60 && !(await mark("Incomplete")); tries++) await setTimeout(100);
      if (server.state === "running") await mark("Complete");
      await commands.executeCommand("workbench.action.openWalkthrough", id);
    },

    async install() {
      await server.install();
      if (server.state === "running")
        notify("info", "Patchbay is installed.", { "Choose a Backend": ["patchbay.ui.walkthrough"] });
    },

    async installAgent() {
      const all = await server.call("listBackends", { uri: here()?.toString() });
      const items = all
        .filter((each) => each.installable)
        .map(({ name, description }) => ({ label: name, description }));
      const name = (await window.showQuickPick(items, { title: "Install which agent?" }))?.label;
      if (!name) return;
      const installation = new ProcessExecution(server.program, ["install", name]);
      await tasks.executeTask(new Task({ type: "process" }, TaskScope.Workspace, name, "Patchbay", installation, []));
    },

    async setKey() {
      const stored = await server.keys.read();
      const items = Object.entries(KEYS).map(([name, label]) => ({
        name,
        label,
        description: name in stored ? `${name} (stored)` : name,
      }));
      const picked = await window.showQuickPick(items, { title: "Which key?", matchOnDescription: true });
      if (!picked) return;
      const placeHolder = "Kept in the editor's secret storage. Empty removes it.";
      const key = await window.showInputBox({ title: picked.label, placeHolder, password: true, ignoreFocusOut: true });
      if (key !== undefined) await server.keys.write(picked.name, key.trim());
    },

    async trust() {
      await server.ready();
      const uri = here();
      const detail =
        "Its .patchbay.toml, team files and agents' own files can then run programs and choose where your keys go.";
      const answer = await window.showWarningMessage(
        "Trust this project's Patchbay settings?",
        { modal: true, detail },
        "Trust",
        "Do Not Trust",
      );
      if (answer) await server.call("trust", { uri: uri?.toString(), revoke: answer !== "Trust" });
    },
  };
}
