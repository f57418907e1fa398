/** Choosing the backend, the model and who pays. A choice takes effect, or the user hears what overrides it. */

import { Uri, window, workspace, type Disposable, type QuickPickItem } from "vscode";
import type { ProjectStatus } from "../protocol";
import { ownSetting, setSetting } from "../server/configuration";
import type { Server } from "../server/server";
import { notify } from "../ui/notify";
import { here } from "../ui/place";
import { inert } from "../ui/text";
import { inEditorWords, PAYERS } from "../ui/wording";
import type { Commands, Parts } from "./types";

const AFTER_TYPING = 1500; // Milliseconds. The Settings page reports each half-typed value.
const MODEL_KEYS = ["model", "debug_model"];

interface Manifest {
  contributes: { configuration: { properties: Record<string, { enum: string[]; enumDescriptions: string[] }> } };
}

export async function pickBackend(server: Server, title: string, current?: string, ...more: QuickPickItem[]) {
  await server.ready();
  const items = server.call("listBackends", { uri: here()?.toString() }).then((all) =>
    [
      ...more,
      ...all
        .sort((a, b) => Number(b.available) - Number(a.available))
        .map(({ name, description, available, reason }) => ({
          label: `$(${available ? "check" : "circle-slash"}) ${name}`,
          description: inert(description),
          detail: available ? undefined : inert(inEditorWords(reason ?? "")),
        })),
    ].map((item) => {
      const name = item.label.replace(/^\S+ /, "");
      return { ...item, name, description: name === current ? `current · ${item.description}` : item.description };
    }),
  );
  return (await window.showQuickPick(items, { title }))?.name;
}

export function askModel(current: string): Thenable<string | undefined> {
  const box = { title: "Which model?", value: current, placeHolder: "Empty for the backend's default" };
  return window.showInputBox(box).then((model) => model?.trim());
}

export function choiceCommands({ context, server }: Parts): Commands {
  const status = (): Promise<ProjectStatus> => server.call("status", { uri: here()?.toString() });
  const inForce = async (key: string) => (await status()).in_force[key]?.value ?? "";

  async function choose(key: string, value: string): Promise<void> {
    await setSetting(key, value || undefined, here());
    const winner = (await status()).in_force[key];
    if (!winner?.source || winner.value === value) return;
    const isFile = /\.(toml|ya?ml)$/.test(winner.source);
    notify(
      "warning",
      `That has no effect here: ${isFile ? "" : "patchbay."}${winner.key} in ${winner.source} makes it “${winner.value}”.`,
      {
        Open: isFile ? ["vscode.open", Uri.file(winner.source)] : ["workbench.action.openSettings", "patchbay.backend"],
      },
    );
  }

  /** The values are the Settings page's own. */
  async function pickValue(key: string, title: string, current: string, names: Record<string, string> = {}) {
    const setting = (context.extension.packageJSON as Manifest).contributes.configuration.properties[`patchbay.${key}`];
    const items = (setting?.enum ?? []).map((value, index) => ({
      value,
      label: value,
      description: [names[value], value === current && "current"].filter(Boolean).join(" · "),
      detail: setting?.enumDescriptions[index],
    }));
    return (await window.showQuickPick(items, { title, matchOnDescription: true }))?.value;
  }

  async function selectRegion(): Promise<void> {
    const { backend } = await status();
    const name = !backend || backend === "auto" ? "claude" : backend;
    const all = ownSetting<Record<string, { aws_region?: string }>>("backends", here()) ?? {};
    const region = await window.showInputBox({
      title: "Which AWS region is your Bedrock in?",
      value: all[name]?.aws_region ?? process.env.AWS_REGION ?? process.env.AWS_DEFAULT_REGION,
      placeHolder: "For example us-east-1. Empty leaves it to your AWS profile.",
      validateInput: (text) =>
        /^([a-z]+(-[a-z]+)+-\d+)?$/.test(text.trim()) ? undefined : "Write it as in us-east-1.",
    });
    if (region === undefined) return;
    await setSetting("backends", { ...all, [name]: { ...all[name], aws_region: region.trim() || undefined } }, here());
  }

  return {
    async selectBackend() {
      const current = await inForce("backend");
      const auto = { label: "$(sparkle) auto", description: "One that you are logged in to, else one that has a key" };
      const backend = await pickBackend(server, "Which backend?", current.split(":")[0], auto);
      if (!backend || backend === current.split(":")[0]) return;
      await dropModels();
      await choose("backend", backend);
    },

    async selectModel() {
      const model = await askModel(await inForce("model"));
      if (model !== undefined) await choose("model", model);
    },

    async selectAuthMode() {
      const mode = await pickValue("auth_mode", "Who pays?", await inForce("auth_mode"), PAYERS);
      if (mode) await choose("auth_mode", mode);
      if (mode === "bedrock") await selectRegion();
    },

    async selectGitMode() {
      const mode = await pickValue("git.mode", "Where are accepted changes committed?", await inForce("git.mode"));
      if (mode) await choose("git.mode", mode);
    },

    dropModels,
  };
}

/** A model means nothing to another backend, yet the Settings page changes one setting at a time. */
export function flagLeftModel(): Disposable {
  const chosen = () => ["backend", ...MODEL_KEYS].map((key) => ownSetting<string>(key, here())?.split(":")[0]);
  let [known, timer]: [(string | undefined)[], NodeJS.Timeout?] = [chosen()];

  function compare(): void {
    const [[before, ...old], [backend, ...models]] = [known, (known = chosen())];
    const left = models.find((model) => model && old.includes(model));
    if (backend === before || !left || !window.state.focused) return;
    notify("warning", `The model “${left}” was chosen for another backend, and is still set.`, {
      "Use the Default Model": ["patchbay.ui.dropModels"],
      "Select Model": ["patchbay.ui.selectModel"],
    });
  }

  return workspace.onDidChangeConfiguration((event) => {
    if (!event.affectsConfiguration("patchbay")) return;
    if (!event.affectsConfiguration("patchbay.backend")) known = [known[0], ...chosen().slice(1)];
    clearTimeout(timer);
    timer = setTimeout(compare, AFTER_TYPING);
  });
}

async function dropModels(): Promise<void> {
  for (const key of MODEL_KEYS.filter((each) => ownSetting(each, here()))) {
    await setSetting(key, undefined, here());
  }
}
