/** The language client, and the places where its stock behaviour will not do. */

import { homedir } from "node:os";
import { CodeAction, CodeActionKind, CodeActionTriggerKind, commands, Uri, type LogOutputChannel } from "vscode";
import {
  CancellationToken,
  ExecuteCommandRequest,
  LanguageClient,
  MessageType,
  ResponseError,
  RevealOutputChannelOn,
  ShowMessageNotification,
  type Middleware,
  type StaticFeature,
} from "vscode-languageclient/node";
import type { ServerProblem } from "../protocol";
import { notify, remedyButtons, report } from "../ui/notify";
import { inert } from "../ui/text";
import { chosenSettings } from "./configuration";
import type { Saving } from "./saving";

/** Tells the server that this client syncs every open file and draws its own review. */
const OWN_REVIEW: StaticFeature = {
  fillClientCapabilities(capabilities) {
    capabilities.experimental = { patchbay: { version: 1 } };
  },
  initialize: () => undefined,
  getState: () => ({ kind: "static" }),
  clear: () => undefined,
};

/** The server cannot offer this one: it has no input box. */
const EDIT_ACTION = Object.assign(new CodeAction("Patchbay: Edit with Prompt…", CodeActionKind.RefactorRewrite), {
  command: { title: "Edit with Prompt", command: "patchbay.ui.edit" },
});

/** The extension's command for each of the server's pages that is not the run itself. */
const PAGES: Record<string, string> = { proposed: "amend", conversation: "showConversation", backends: "handOver" };

export function createClient(
  program: string,
  keys: Record<string, string>,
  log: LogOutputChannel,
  saving: Saving,
): LanguageClient {
  const client: LanguageClient = new LanguageClient(
    "patchbay",
    "Patchbay",
    { command: program, args: ["serve"], options: { cwd: homedir(), env: { ...process.env, ...keys } } },
    {
      documentSelector: [{ scheme: "file" }],
      outputChannel: log,
      revealOutputChannelOn: RevealOutputChannelOn.Never,
      middleware: middleware(() => client, saving),
    },
  );
  client.registerFeature(OWN_REVIEW);
  // The stock handler would turn a model's `[text](command:...)` into a live link.
  client.onNotification(ShowMessageNotification.type, (params) => {
    const { type, message, problems = [] } = params as typeof params & { problems?: ServerProblem[] };
    const level = type === MessageType.Error ? "error" : type === MessageType.Warning ? "warning" : "info";
    notify(level, message, remedyButtons(problems));
  });
  return client;
}

function middleware(client: () => LanguageClient, saving: Saving): Middleware {
  return {
    workspace: {
      configuration: ({ items }) =>
        items.map(({ section, scopeUri }) => {
          const patchbay = chosenSettings(scopeUri ? Uri.parse(scopeUri) : undefined);
          return section === "patchbay" ? patchbay : section ? null : { patchbay };
        }),
      handleApplyEdit: (params, next) =>
        saving.watch(params.edit, async () => {
          const result = await next(params, CancellationToken.None);
          if (result instanceof ResponseError) throw result;
          return result;
        }),
    },
    handleWorkDoneProgress(token, progress, next) {
      const title = progress.kind === "begin" ? { title: inert(progress.title) } : {};
      next(token, { ...progress, ...title, message: progress.message && inert(progress.message) });
    },
    async provideCodeActions(document, range, context, token, next) {
      const actions = (await next(document, range, context, token)) ?? [];
      const wanted = !range.isEmpty || context.triggerKind === CodeActionTriggerKind.Invoke;
      return wanted ? [...actions, EDIT_ACTION] : actions;
    },
    // The server's commands, as its code actions and lenses carry them. It leaves it to us to show a run.
    async executeCommand(command, args) {
      const { what = "", preview, use } = (args[0] ?? {}) as { what?: string; preview?: boolean; use?: string };
      if (command === "patchbay.show") return commands.executeCommand(`patchbay.ui.${PAGES[what] ?? "show"}`, args[0]);
      if (command === "patchbay.check" && !use) return commands.executeCommand("patchbay.ui.check", args[0]);
      if (preview) return commands.executeCommand("patchbay.ui.preview");
      await client().sendRequest(ExecuteCommandRequest.type, { command, arguments: args }).catch(report);
    },
  };
}
