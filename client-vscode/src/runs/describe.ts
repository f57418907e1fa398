/** A run in words. */

import type { Candidate, CheckVerdict, ConversationSummary, Feedback, Run } from "../protocol";
import { codeBlock, literal } from "../ui/page";
import { count, dollars, label } from "../ui/text";
import { inEditorWords } from "../ui/wording";

/** Something that the user should know before accepting. */
export interface Note {
  icon: string;
  text: string;
  /** What a click does, if not to show the run's report. */
  command?: string;
}

const IN_THE_VERDICT = ["check_failed_before", "flaky"];

/** Status, backend, cost, check and commit. */
export function facts(run: Run, status = statusOf(run)): string {
  const total = run.conversation_cost ?? 0;
  const parts = [
    status,
    run.backend,
    run.cost === null ? null : dollars(run.cost),
    total > (run.cost ?? 0) + 1e-9 ? `conversation ${dollars(total)}` : null,
    run.verification && inBrief(run.verification),
    (run.branch_commit ?? run.commit)?.slice(0, 7),
  ];
  return [...new Set(parts)].filter(Boolean).join(" · "); // The inbox gives a failed check as the status.
}

/** A refinement's `prompt` is still that of the task. */
export function openingWords(run: Run): string {
  return run.dialogue.find(({ speaker }) => speaker === "user")?.text ?? run.prompt;
}

function statusOf(run: Run): string {
  return run.question ? "waits for you" : run.rewound ? "rewound" : run.status.replace("_", " ");
}

/** Markdown, in which all is quoted. */
function todoList({ todo }: Run): string {
  const marks = { pending: "☐", in_progress: "▶", completed: "☑" };
  return todo.map(({ text, status }) => `${marks[status]} ${literal(label(text, 200))}`).join("  \n");
}

export function conversationFacts({ backend, runs, cost }: ConversationSummary): string {
  return [backend, count(runs.length, "turn"), cost && dollars(cost)].filter(Boolean).join(" · ");
}

export function candidateName(run: Run): string {
  return label(run.model ? `${run.backend}:${run.model}` : run.backend);
}

export function candidateFacts(run: Candidate): string {
  const ready = run.chosen ? "chosen" : "done";
  return facts({ ...run, backend: run.name ? run.backend : "" }, run.status === "superseded" ? ready : undefined);
}

export function notes(run: Run): Note[] {
  return [
    ...(run.error ? [{ icon: "error", text: inEditorWords(run.error) }] : []),
    ...[verdictOf(run) ?? []].flat(),
    ...(run.feedback ? [judgement(run.feedback)] : []),
    ...(run.tried ? [{ icon: "beaker", text: "It is being tried in your files" }] : []),
    ...run.clashes.map(({ run, paths }) => ({ icon: "git-merge", text: `It clashes with run ${run} in ${paths[0]}` })),
    // The verdict says those itself.
    ...run.warnings
      .filter((text) => !run.problems.some(({ code, message }) => IN_THE_VERDICT.includes(code) && message === text))
      .map((text) => ({ icon: "warning", text: inEditorWords(text) })),
  ];
}

/** Markdown. Only the backend's reply is markup; all else is quoted. */
export function fullReport(run: Run): string {
  const blocks = [
    `# ${literal(openingWords(run).trim().split("\n")[0] ?? "")}`,
    literal(facts(run)),
    notes(run)
      .map((note) => `- ${literal(note.text)}`)
      .join("\n"),
    todoList(run),
    run.verification?.output ? `## The check's output\n\n${codeBlock(run.verification.output)}` : "",
    // Last, so that a fence that it leaves open swallows nothing.
    run.output && `---\n\n${run.output}`,
  ];
  return blocks.filter(Boolean).join("\n\n");
}

function inBrief({ state, stale, flaky }: CheckVerdict): string {
  if (state === "not_checked") return "not checked";
  return `check ${state === "running" ? state : stale ? "stale" : flaky ? "flaky" : state}`;
}

export function verdictOf({ verification }: Run): Note | undefined {
  if (!verification) return undefined;
  const { state, passed, attempts, failed_before, stale, changed_since, flaky, tests_fail_without } = verification;
  if (state === "running") return { icon: "sync", text: "Check running: Watch It", command: "showOutput" };
  if (state === "not_checked") {
    const why = label(verification.output.trim().split("\n").at(-1) ?? "", 200);
    return { icon: "warning", text: `Not checked: Check Again. ${why}`.replace(/[. ]+$/, ""), command: "check" };
  }
  if (stale) {
    const more = changed_since.length > 3 ? ` and ${changed_since.length - 3} more` : "";
    const why = changed_since.length ? `. Changed since: ${changed_since.slice(0, 3).join(", ")}${more}` : "";
    return { icon: "history", text: `The verdict is stale: Check Again${why}`, command: "check" };
  }
  if (flaky) return { icon: "warning", text: "Check flaky: it has both failed and passed on these files" };
  const result = passed ? "Check passed" : "Check failed";
  const tries = attempts > 1 ? ` after ${count(attempts, "attempt")}` : "";
  const before = failed_before === null ? "" : `; ${failed_before ? "failed" : "passed"} before this change`;
  const text = result + tries + before + (tests_fail_without ? "; the new tests fail without it" : "");
  return { icon: passed ? "pass" : "error", text };
}

function judgement({ validity, score, feedback }: Feedback): Note {
  return { icon: "comment", text: `Reviewer: ${validity}${score === null ? "" : `, score ${score}`}. ${feedback}` };
}
