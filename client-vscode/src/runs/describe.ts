/** A run in words. */

import type { Candidate, Feedback, FinishReport, Run, CheckVerdict } from "../protocol";
import { codeBlock, literal } from "../ui/page";
import { count, dollars, label } from "../ui/text";

/** Something that the user should know before accepting. */
export interface Note {
  icon: string;
  text: string;
}

/** Status, backend, cost, check and commit. */
export function facts(run: Run, status = run.status.replace("_", " ")): string {
  const parts = [
    status,
    run.backend,
    run.cost === null ? null : dollars(run.cost),
    run.verification && (run.verification.passed ? "check passed" : "check failed"),
    (run.branch_commit ?? run.commit)?.slice(0, 7),
  ];
  return parts.filter(Boolean).join(" · ");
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
    ...(run.error ? [{ icon: "error", text: run.error }] : []),
    ...(run.verification ? [verdict(run.verification)] : []),
    ...(run.feedback ? [judgement(run.feedback)] : []),
    // The verdict says that one itself.
    ...run.warnings
      .filter((text) => !run.problems.some(({ code, message }) => code === "check_failed_before" && message === text))
      .map((text) => ({ icon: "warning", text })),
  ];
}

/** Markdown. Only the backend's reply is markup; all else is quoted. */
export function fullReport(run: Run): string {
  const blocks = [
    `# ${literal(run.prompt.trim().split("\n")[0] ?? "")}`,
    literal(facts(run)),
    notes(run)
      .map((note) => `- ${literal(note.text)}`)
      .join("\n"),
    run.verification?.output ? `## The check's output\n\n${codeBlock(run.verification.output)}` : "",
    // Last, so that a fence that it leaves open swallows nothing.
    run.output && `---\n\n${run.output}`,
  ];
  return blocks.filter(Boolean).join("\n\n");
}

/** Markdown, in which all is quoted. */
export function plannedCommits({ planned, error }: FinishReport): string {
  const commits = planned.map(({ message, patch }) => {
    const [subject = "", ...body] = message.split("\n");
    return `## ${literal(subject)}\n\n${codeBlock(`${body.join("\n").trim()}\n\n${patch}`.trim())}`;
  });
  return [`# Finishing would make ${count(planned.length, "commit")}`, literal(error ?? ""), ...commits].join("\n\n");
}

function verdict({ passed, attempts, failed_before }: CheckVerdict): Note {
  const result = passed ? "Check passed" : "Check failed";
  const tries = attempts > 1 ? ` after ${count(attempts, "attempt")}` : "";
  const before = failed_before === null ? "" : `; ${failed_before ? "failed" : "passed"} before this change`;
  const text = result + tries + before;
  return { icon: passed ? "pass" : "error", text };
}

function judgement({ validity, score, feedback }: Feedback): Note {
  return { icon: "comment", text: `Reviewer: ${validity}${score === null ? "" : `, score ${score}`}. ${feedback}` };
}
