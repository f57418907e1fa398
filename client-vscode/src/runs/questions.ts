/** Tell the user of an agent's question. Closing the message leaves it open, in the status bar and the Runs view. */

import type { Disposable } from "vscode";
import type { Question, Run } from "../protocol";
import { notify, type Buttons } from "../ui/notify";
import { inert, spelledOut } from "../ui/text";
import type { RunStore } from "./store";

const FITS_A_MESSAGE = 200;
const FITS_A_BUTTON = 20;
const MOST_BUTTONS = 3;

export function announceQuestions(runs: RunStore): Disposable {
  return runs.onDidUpdate(({ run, before }) => {
    if (run.question && run.question.id !== before?.question?.id) announce(run, run.question);
  });
}

/** An option is a button only where the message holds the whole question, and the button its whole label. */
function announce({ id, backend }: Run, question: Question): void {
  const text = spelledOut(question.text.trim()).replaceAll("\n", " ⏎ ");
  const answer: Buttons[string] = ["patchbay.ui.answer", { id }];
  const options = question.options.filter(({ label }) => label.length <= FITS_A_BUTTON).slice(0, MOST_BUTTONS);
  const buttons = (shown: Question["options"]): Buttons =>
    Object.fromEntries(
      shown.map((option) => [
        inert(option.label),
        ["patchbay.answer", { id, question: question.id, option: option.id }],
      ]),
    );
  if (question.kind === "plan") notify("info", `${backend} has a plan.`, { "Read and Answer…": answer });
  else if (text.length > FITS_A_MESSAGE)
    notify("warning", `${backend} has a question.`, { "Read and Answer…": answer });
  else
    notify("warning", `${backend} asks: ${text}`, {
      ...buttons(options),
      [options.length ? "More…" : "Answer…"]: answer,
    });
}
