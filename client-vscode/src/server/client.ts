/** The language client, and the places where its stock behaviour will not do. */

import { homedir } from "node:os";
import { CodeAction, CodeActionKind, CodeActionTriggerKind, commands, Uri, type LogOutputChannel } from "vscode";
import {
  CancellationToken,
  CloseAction,
  ErrorAction,
  ExecuteCommandRequest,
  LanguageClient,
  MessageType,
  ResponseError,
  RevealOutputChannelOn,
  ShowMessageNotification,
  type Middleware,
  type StaticFeature,
} from "vscode-languageclient/node";
import { awaitsReview, type Run, type ServerProblem } from "../protocol";
import { notify, remedyButtons, report } from "../ui/notify";
import { inert } from "../ui/text";
import { inEditorWords } from "../ui/wording";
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
const PAGES: Record<string, string> = {
  proposed: "amend",
  conversation: "showConversation",
  backends: "handOver",
  log: "showLog",
  inbox: "showInbox",
};

interface Argument {
  what?: string;
  use?: string;
  action?: string;
  allow?: object;
  once?: boolean;
  wait?: boolean;
}

type OnReply = (command: string, argument: Argument, reply: unknown) => void;

export function createClient(
  program: string,
  keys: Record<string, string>,
  log: LogOutputChannel,
  saving: Saving,
  onReply: OnReply,
): LanguageClient {
  const client: LanguageClient = new LanguageClient(
    "patchbay",
    "Patchbay",
    { command: program, args: ["serve"], options: { cwd: homedir(), env: { ...process.env, ...keys } } },
    {
      documentSelector: [{ scheme: "file" }, { notebook: { scheme: "file", pattern: "**/*.ipynb" } }],
      outputChannel: log,
      revealOutputChannelOn: RevealOutputChannelOn.Never,
      // `Server` tells the user, and starts another.
      errorHandler: {
        error: () => ({ action: ErrorAction.Continue, handled: true }),
        closed: () => ({ action: CloseAction.DoNotRestart, handled: true }),
      },
      middleware: middleware(() => client, saving, onReply),
    },
  );
  client.registerFeature(OWN_REVIEW);
  // The stock handler would turn a model's `[text](command:...)` into a live link.
  client.onNotification(ShowMessageNotification.type, (params) => {
    const { type, message, problems = [] } = params as typeof params & { problems?: ServerProblem[] };
    const level = type === MessageType.Error ? "error" : type === MessageType.Warning ? "warning" : "info";
    notify(level, inEditorWords(message), remedyButtons(problems));
  });
  return client;
}

function middleware(client: () => LanguageClient, saving: Saving, onReply: OnReply): Middleware {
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
    // The server's commands, as its code actions and lenses carry them.
    async executeCommand(command, args) {
      const argument = (args[0] ?? {}) as Argument;
      const own = ownCommand(command, argument);
      if (own) return commands.executeCommand(`patchbay.ui.${own}`, argument);
      const reply: unknown = await client()
        .sendRequest(ExecuteCommandRequest.type, { command, arguments: args })
        .catch(report);
      onReply(command, argument, reply);
      const run = reply as Run | undefined;
      if (argument.once && run && awaitsReview(run)) await commands.executeCommand("patchbay.ui.show", { id: run.id });
    },
  };
}

/** For those that show something, which the server leaves to us. */
function ownCommand(command: string, argument: Argument): string | undefined {
  const { what = "", use, allow, action } = argument;
  if (command === "patchbay.show") return PAGES[what] ?? "show";
  if (command === "patchbay.check" && !use && !allow) return "check";
  if (command === "patchbay.refine" && String(Object.keys(argument)) === "id") return "again";
  // A remedy has more to say, and is carried out as it is.
  const isBare = Object.keys(argument).every((name) => ["uri", "preview"].includes(name));
  if (command === "patchbay.finishSession" && isBare) return "finishSession";
  return action === "commit_message" ? "commitMessage" : undefined;
}
