/** The entry point: it builds the parts and hands them to VS Code. The logic is the server's. */

import { commands, languages, window, workspace, type ExtensionContext } from "vscode";
import { decideCommands } from "./commands/decide";
import { setupCommands } from "./commands/setup";
import { startCommands } from "./commands/start";
import { talkCommands } from "./commands/talk";
import { teamCommands } from "./commands/team";
import type { Target } from "./protocol";
import { reviewLenses } from "./review/lenses";
import { Review } from "./review/review";
import { SCHEME, sidesProvider } from "./review/sides";
import { announceRuns } from "./runs/announce";
import { announceQuestions } from "./runs/questions";
import { RunStore } from "./runs/store";
import { streamOutput } from "./runs/stream";
import { runsTree } from "./runs/tree";
import { OFFER, Server } from "./server/server";
import { notify, report } from "./ui/notify";
import { Prompts } from "./ui/prompt";
import { statusBar } from "./ui/statusBar";

let active: Server | undefined;

export function activate(context: ExtensionContext): void {
  const server = (active = new Server(context));
  const runs = new RunStore(server);
  const review = new Review(runs);
  const output = streamOutput(server, runs);
  const parts = { context, server, runs, review, output, prompts: new Prompts(context.workspaceState) };
  const handlers = [startCommands, talkCommands, teamCommands, decideCommands, setupCommands].flatMap((make) =>
    Object.entries(make(parts)),
  );

  context.subscriptions.push(
    output,
    review.watch(),
    announceRuns(runs),
    announceQuestions(runs),
    statusBar(server, runs),
    window.registerTreeDataProvider("patchbay.runs", runsTree(runs)),
    workspace.registerTextDocumentContentProvider(SCHEME, sidesProvider(server)),
    languages.registerCodeLensProvider({ scheme: SCHEME }, reviewLenses(runs)),
    ...handlers.map(([name, handler]) =>
      commands.registerCommand(`patchbay.ui.${name}`, async (argument?: Partial<Target>) => {
        try {
          // An editor's menu passes its file, which is no Target.
          await handler(typeof argument?.id === "string" ? (argument as Target) : undefined);
        } catch (error) {
          report(error);
        }
      }),
    ),
  );
  server.onDidChange(() => offerInstallation(context, server));
  void server.restart();
}

export async function deactivate(): Promise<void> {
  await active?.stop();
}

/** Once for each version. After that, the status bar and every command offer it. */
async function offerInstallation({ globalState, extension }: ExtensionContext, server: Server): Promise<void> {
  const { version } = extension.packageJSON as { version: string };
  if (server.state !== "missing" || globalState.get("offered") === version) return;
  notify("info", OFFER.message, OFFER.buttons);
  await globalState.update("offered", version);
}
