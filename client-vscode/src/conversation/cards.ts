/** A run as the conversation view shows it. */

import { awaitsReview, canReopen, canUndo, isChecking, isUndecided, type Run } from "../protocol";
import { isSmall } from "../review/inFile";
import { whatIsLeft } from "../review/progress";
import { hunkSize, ignoredMark, lineCount, pathsOf } from "../review/sides";
import { facts, notes, openingWords } from "../runs/describe";
import { remedyButtons } from "../ui/notify";
import { spelledOut } from "../ui/text";
import type { Button, TurnCard } from "./messages";

const FAILURE_SHOWN = 1200; // Characters.

/** `asking` is the run, or that part of it, whose question is open. */
export function cardOf(run: Run, asking: Run | undefined, isLast: boolean): TurnCard {
  const plan = run.plan ? [{ speaker: "agent" as const, text: `**The plan as approved**\n\n${run.plan}` }] : [];
  return {
    id: run.id,
    isRunning: run.status === "running",
    isInTerminal: run.in_terminal,
    prompt: openingWords(run),
    remarks: [
      ...run.dialogue.slice(1),
      ...plan.filter(() => !run.dialogue.some(({ text }) => text.includes(run.plan ?? ""))),
    ],
    words: run.output,
    todo: run.todo,
    question: asking ? questionOf(asking) : null,
    notes: notes(run).map(({ icon, text, command = "showReport" }) => ({
      level: icon,
      text,
      command: `patchbay.ui.${command}`,
    })),
    failure:
      run.verification?.state === "failed" && awaitsReview(run) ? run.verification.output.slice(-FAILURE_SHOWN) : "",
    files: pathsOf(run).map((path) => ({
      title: path,
      detail: sizeOf(run, path) + ignoredMark(run, path),
      command: "patchbay.ui.show",
      argument: { id: run.id, path },
    })),
    buttons: buttonsOf(run, isLast),
    canRewindTo: !isLast && run.status !== "running" && !run.in_terminal,
    facts: facts({ ...run, conversation_cost: null }),
  };
}

function questionOf({ id, backend, question }: Run): TurnCard["question"] {
  if (question?.kind !== "permission") return question && { ...question, run: id, backend };
  const options = question.options.map((option) => ({ ...option, label: spelledOut(option.label) }));
  return { ...question, text: spelledOut(question.text), options, run: id, backend };
}

function sizeOf(run: Run, path: string): string {
  const hunks = run.hunks.filter((hunk) => hunk.path === path);
  const whole = hunks.find(({ kind }) => kind !== "text");
  const lines = (side: "old_text" | "new_text") => hunks.reduce((sum, hunk) => sum + lineCount(hunk[side]), 0);
  const left = awaitsReview(run) ? whatIsLeft(hunks) : undefined;
  return left ?? (whole ? hunkSize(whole) : `−${lines("old_text")} +${lines("new_text")}`);
}

function buttonsOf(run: Run, isLast: boolean): Button[] {
  const isOpen = awaitsReview(run);
  const hasBrokenOff = ["failed", "cancelled", "interrupted"].includes(run.status);
  const offered: [title: string, command: string, applies: boolean][] = [
    ["Review", "show", isOpen],
    ["Accept", "accept", isOpen && run.status !== "conflict"],
    ["Reject", "reject", isOpen || (hasBrokenOff && isLast && run.hunks.some(isUndecided))],
    ["Review in the File", "reviewInFile", isOpen && isSmall(run)],
    ["Do That", "doThat", isLast && run.status === "answered" && !run.job],
    ["Dismiss the Findings", "reject", run.findings.length > 0],
    ["Continue", "again", isLast && hasBrokenOff],
    ["Hand Over…", "handOver", isLast && run.status === "failed"],
    ["Try It", "try", isOpen && !run.tried && run.status !== "conflict"],
    ["Lift", "lift", run.tried],
    ["Stop the Check", "cancel", isChecking(run) && run.status !== "running"],
    ["Undo", "undo", canUndo(run)],
    ["Redo", "redo", run.status === "undone"],
    ["Reopen", "reopen", canReopen(run)],
  ];
  const own = offered.filter(([, , applies]) => applies);
  const remedies = Object.entries(isLast || isOpen ? remedyButtons(run.problems) : {});
  return [
    ...own.map(([title, name]) => ({
      title,
      command: `patchbay.ui.${name}`,
      argument: { id: run.id, revision: run.revision },
      isPrimary: ["show", "doThat", "again"].includes(name),
    })),
    ...remedies.map(([title, [command, argument]]) => ({ title, command, argument })),
  ];
}
