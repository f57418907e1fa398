/** What the commands have to work with. */

import type { ExtensionContext, OutputChannel } from "vscode";
import type { ConversationView } from "../conversation/view";
import { isChecking, type Target } from "../protocol";
import type { LineComments } from "../review/comments";
import type { ProposalFiles } from "../review/files";
import type { InFileReview } from "../review/inFile";
import type { Review } from "../review/review";
import type { Inbox } from "../runs/inbox";
import type { RunStore } from "../runs/store";
import type { Server } from "../server/server";
import type { Prompts } from "../ui/prompt";
import type { Subjects } from "../ui/subject";

export interface Parts {
  context: ExtensionContext;
  server: Server;
  runs: RunStore;
  inbox: Inbox;
  files: ProposalFiles;
  review: Review;
  inFile: InFileReview;
  comments: LineComments;
  conversation: ConversationView;
  subjects: Subjects;
  prompts: Prompts;
  output: OutputChannel;
}

/** By name, without `patchbay.ui.`: the language client registers the server's own `patchbay.` names. */
export type Commands = Record<string, (target?: Target) => unknown>;

/** The run that a command means. Undefined leaves it to the server: its newest run that fits the command. */
export function meantRun({ review, inFile }: Parts, target?: Target): string | undefined {
  return target?.id ?? review.activeRun() ?? inFile.activeRun() ?? review.visibleRuns()[0];
}

/** Of the review or else of the conversation that the user is looking at, if that is at work. */
export function runningRun(parts: Parts, target?: Target): string | undefined {
  const inSight = [parts.runs.get(meantRun(parts) ?? ""), parts.conversation.lastRun()];
  return target?.id ?? inSight.find((run) => run && (run.status === "running" || isChecking(run)))?.id;
}
