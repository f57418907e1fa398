/** The entry point: it builds the parts and hands them to VS Code. The logic is the server's. */

import { commands, languages, type ExtensionContext } from "vscode";
import { choiceCommands, flagLeftModel } from "./commands/choices";
import { decideCommands } from "./commands/decide";
import { jobCommands } from "./commands/jobs";
import { setupCommands } from "./commands/setup";
import { showCommands } from "./commands/show";
import { startCommands } from "./commands/start";
import { talkCommands } from "./commands/talk";
import { teamCommands } from "./commands/team";
import { terminalCommands } from "./commands/terminal";
import type { Parts } from "./commands/types";
import { Drafts } from "./conversation/drafts";
import { ConversationView } from "./conversation/view";
import { finishCommands } from "./finish/page";
import type { Target } from "./protocol";
import { LineComments } from "./review/comments";
import { ProposalFiles } from "./review/files";
import { InFileReview } from "./review/inFile";
import { reviewLenses } from "./review/lenses";
import { showProgress } from "./review/progress";
import { Review } from "./review/review";
import { SCHEME } from "./review/sides";
import { announceRuns } from "./runs/announce";
import { offerCutOffRuns } from "./runs/cutOff";
import { Inbox } from "./runs/inbox";
import { announceQuestions } from "./runs/questions";
import { RunStore } from "./runs/store";
import { streamOutput } from "./runs/stream";
import { inboxView } from "./runs/tree";
import { OFFER, Server } from "./server/server";
import { notify, report } from "./ui/notify";
import { Prompts } from "./ui/prompt";
import { statusBar } from "./ui/statusBar";
import { Subjects } from "./ui/subject";

const COMMANDS = [
  startCommands,
  talkCommands,
  jobCommands,
  terminalCommands,
  teamCommands,
  showCommands,
  decideCommands,
  finishCommands,
  choiceCommands,
  setupCommands,
];

/** A second click while the first is on its way does nothing. */
const PAID_BY_A_CLICK = ["doThat", "again", "sendComments", "commitMessage", "fix", "resolveConflict"];

let active: Server | undefined;

export function activate(context: ExtensionContext): void {
  const parts = buildParts(context);
  const { server, runs, inbox } = parts;
  const underWay = new Set<string>();
  active = server;
  context.subscriptions.push(
    parts.output,
    parts.files.register(),
    parts.conversation.register(),
    parts.review.watch(),
    parts.inFile.watch(),
    parts.comments.watch(),
    announceRuns(parts),
    announceQuestions(parts),
    offerCutOffRuns(parts),
    flagLeftModel(),
    inbox.watch(),
    inboxView(runs, inbox),
    statusBar(server, runs, inbox),
    showProgress(parts),
    languages.registerCodeLensProvider([{ scheme: SCHEME }, { scheme: "file" }], reviewLenses(parts)),
    ...COMMANDS.flatMap((make) => Object.entries(make(parts))).map(([name, handler]) =>
      commands.registerCommand(`patchbay.ui.${name}`, async (argument?: Partial<Target>) => {
        const click = `${name} ${argument?.id}`;
        if (underWay.has(click)) return;
        if (PAID_BY_A_CLICK.includes(name)) underWay.add(click);
        try {
          // An editor's menu passes its file, which is no Target.
          await handler(typeof argument?.id === "string" ? (argument as Target) : undefined);
        } catch (error) {
          report(error);
        } finally {
          underWay.delete(click);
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

function buildParts(context: ExtensionContext): Parts {
  const server = new Server(context);
  const runs = new RunStore(server);
  const subjects = new Subjects(server, context.globalStorageUri);
  const files = new ProposalFiles(server, runs, subjects);
  const drafts = new Drafts(server);
  const comments = new LineComments(runs, drafts);
  return {
    context,
    server,
    runs,
    files,
    subjects,
    review: new Review(runs, files, context.workspaceState),
    inFile: new InFileReview(server, runs),
    comments,
    inbox: new Inbox(server, runs),
    conversation: new ConversationView(context, server, runs, files, subjects, drafts, comments),
    prompts: new Prompts(context.workspaceState),
    output: streamOutput(server, runs),
  };
}

/** Once for each version. After that, the status bar and every command offer it. */
async function offerInstallation({ globalState, extension }: ExtensionContext, server: Server): Promise<void> {
  const { version } = extension.packageJSON as { version: string };
  if (server.state !== "missing" || globalState.get("offered") === version) return;
  notify("info", OFFER.message, OFFER.buttons);
  await globalState.update("offered", version);
}
