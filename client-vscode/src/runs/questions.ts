/** Tell the user of an agent's question. Closing the message leaves it open, in the status bar and the views. */

import type { Disposable } from "vscode";
import type { Parts } from "../commands/types";
import type { Question, Run } from "../protocol";
import { notify, type Buttons } from "../ui/notify";
import { inert, spelledOut } from "../ui/text";
import { nameOf } from "./announce";

const FITS_A_MESSAGE = 200;
const FITS_A_BUTTON = 20;
const MOST_BUTTONS = 3;
const WANTS = {
  permission: "needs a permission",
  choice: "has a question",
  text: "has a question",
  plan: "has a plan",
};

export function announceQuestions({ runs, conversation }: Parts): Disposable {
  return runs.onDidUpdate(({ run, before }) => {
    const isNew = run.question?.id !== before?.question?.id || before?.elsewhere;
    if (run.question && isNew && !run.elsewhere && !conversation.isShowing(run)) {
      announce(run, run.question, nameOf(run, runs));
    }
  });
}

/** An option is a button only where the message holds the whole question, and the button its whole label. */
function announce({ id, backend }: Run, question: Question, name: string): void {
  const text = spelledOut(question.text.trim()).replaceAll("\n", " ⏎ ");
  const answer: Buttons[string] = ["patchbay.ui.answer", { id }];
  if (question.kind === "plan" || text.length > FITS_A_MESSAGE) {
    return notify("warning", `${name}: ${backend} ${WANTS[question.kind]}.`, { "Read and Answer…": answer });
  }
  const buttons: Buttons = {};
  const short = (question.several ? [] : question.options)
    .filter(({ label }) => label.length <= FITS_A_BUTTON)
    .slice(0, MOST_BUTTONS);
  for (const { id: option, label } of short) {
    buttons[inert(label)] = ["patchbay.answer", { id, question: question.id, option }];
  }
  notify("warning", `${name}: ${backend} asks: ${text}`, { ...buttons, [short.length ? "More…" : "Answer…"]: answer });
}
