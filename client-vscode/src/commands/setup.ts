/** The commands that set Patchbay up and look after it. */

import { setTimeout } from "node:timers/promises";
import { commands, window, workspace } from "vscode";
import { setSetting } from "../server/configuration";
import { KEYS, storedKeys } from "../server/keys";
import { notify } from "../ui/notify";
import { showPage } from "../ui/page";
import { here } from "../ui/place";
import { inert } from "../ui/text";
import type { Commands, Parts } from "./types";

interface Manifest {
  contributes: { configuration: { properties: Record<string, { enum: string[]; enumDescriptions: string[] }> } };
}

export function setupCommands({ context, server, runs }: Parts): Commands {
  const current = (key: string) => workspace.getConfiguration("patchbay", here()).get(key, "");

  /** The choices are the Settings page's own. */
  async function selectValue(key: string, title: string): Promise<void> {
    const setting = (context.extension.packageJSON as Manifest).contributes.configuration.properties[`patchbay.${key}`];
    const items = (setting?.enum ?? []).map((value, index) => ({
      label: value,
      description: value === current(key) ? "current" : undefined,
      detail: setting?.enumDescriptions[index],
    }));
    const picked = await window.showQuickPick(items, { title });
    if (picked) await setSetting(key, picked.label, here());
  }

  return {
    selectAuthMode: () => selectValue("auth_mode", "Who pays?"),
    selectGitMode: () => selectValue("git.mode", "Where are accepted changes committed?"),
    restart: () => server.restart(),
    showServerLog: () => server.log.show(true),
    menu: () => commands.executeCommand("workbench.action.quickOpen", ">Patchbay: "),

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

    async selectBackend() {
      await server.ready();
      const items = server.call("listBackends", { uri: here()?.toString() }).then((all) => [
        { name: "auto", label: "$(sparkle) auto", description: "The first that is installed and has credentials" },
        ...all
          .sort((a, b) => Number(b.available) - Number(a.available))
          .map(({ name, description, available, reason }) => ({
            name,
            label: `$(${available ? "check" : "circle-slash"}) ${name}`,
            description: inert(description),
            detail: available ? undefined : inert(reason ?? ""),
          })),
      ]);
      const picked = await window.showQuickPick(items, { title: "Which backend?" });
      if (!picked || picked.name === current("backend")) return;
      // A model means nothing to another backend.
      for (const key of ["model", "debug_model"].filter(current)) await setSetting(key, undefined, here());
      await setSetting("backend", picked.name, here());
    },

    async selectModel() {
      const box = { title: "Which model?", value: current("model"), placeHolder: "Empty for the backend's default" };
      const model = await window.showInputBox(box);
      if (model !== undefined) await setSetting("model", model.trim() || undefined, here());
    },

    async setKey() {
      const stored = await storedKeys(context.secrets);
      const items = Object.entries(KEYS).map(([name, label]) => ({
        name,
        label,
        description: name in stored ? `${name} (stored)` : name,
      }));
      const picked = await window.showQuickPick(items, { title: "Which key?", matchOnDescription: true });
      if (!picked) return;
      const placeHolder = "Kept in the editor's secret storage. Empty removes it.";
      const key = (
        await window.showInputBox({ title: picked.label, placeHolder, password: true, ignoreFocusOut: true })
      )?.trim();
      if (key === undefined) return;
      await (key ? context.secrets.store(picked.name, key) : context.secrets.delete(picked.name));
      if (runs.list().some((run) => run.status === "running")) {
        notify("info", "The key applies after a restart, which would end the runs in progress.", {
          Restart: ["patchbay.ui.restart"],
        });
      } else {
        await server.restart();
      }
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

    async doctor() {
      const reply = server.call("doctor", { uri: here()?.toString() });
      window.setStatusBarMessage(
        "$(loading~spin) Patchbay: checking",
        reply.catch(() => undefined),
      );
      showPage("Patchbay Doctor", (await reply).text);
    },
  };
}
