/** What was said in a run, as Markdown. Only the agent's words are markup, and each piece is drawn by itself. */

import type { Question, Run } from "../protocol";
import { codeBlock, literal } from "../ui/page";
import { spelledOut } from "../ui/text";
import { facts, todoList } from "./describe";

export function questionPage(run: Run, { kind, text, options }: Question): string {
  return [
    `# ${literal(run.backend)} asks`,
    codeBlock(kind === "permission" ? spelledOut(text) : text),
    options.map(({ label }) => `- ${literal(spelledOut(label).replaceAll("\n", " ⏎ "))}`).join("\n"),
  ].join("\n\n");
}

export function transcript(turns: Run[]): string[] {
  return turns.flatMap((run, index) => [
    `## Turn ${index + 1}`,
    ...(run.dialogue.length ? run.dialogue : [{ speaker: "user", text: run.prompt }]).map(
      ({ speaker, text }) =>
        `**${speaker === "user" ? "You" : literal(run.backend)}:** ${literal(text).replace(/\n\s*/g, "  \n")}`,
    ),
    run.plan ? `**The plan as you approved it:**\n\n${run.plan}` : "",
    run.output,
    todoList(run),
    `*${literal(facts(run))}*`,
  ]);
}
