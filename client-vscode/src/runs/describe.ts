/** A run in words. */

import type { Brief, Feedback, Run, Verification } from "../protocol";
import { codeBlock, literal } from "../ui/page";
import { count, dollars } from "../ui/text";

/** Something that the user should know before accepting. `brief` fits a code lens. */
export interface Note {
  icon: string;
  brief: string;
  text: string;
}

/** Status, backend, cost, check and commit. */
export function facts(run: Brief & Partial<Run>): string {
  const parts = [
    run.status.replace("_", " "),
    run.backend,
    run.cost === null ? null : dollars(run.cost),
    run.verification && (run.verification.passed ? "check passed" : "check failed"),
    (run.branch_commit ?? run.commit)?.slice(0, 7),
  ];
  return parts.filter(Boolean).join(" · ");
}

export function notes(run: Run): Note[] {
  return [
    ...(run.error ? [{ icon: "error", brief: run.error, text: run.error }] : []),
    ...(run.verification ? [verdict(run.verification)] : []),
    ...run.warnings.map((text) => ({ icon: "warning", brief: text, text })),
    ...(run.feedback ? [judgement(run.feedback)] : []),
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

function verdict({ passed, attempts, failed_before }: Verification): Note {
  const result = passed ? "Check passed" : "Check failed";
  const tries = attempts > 1 ? ` after ${count(attempts, "attempt")}` : "";
  const before = failed_before === null ? "" : `; ${failed_before ? "failed" : "passed"} before this change`;
  const text = result + tries + before;
  return { icon: passed ? "pass" : "error", brief: text, text };
}

function judgement({ validity, score, feedback }: Feedback): Note {
  const brief = `Reviewer: ${validity}${score === null ? "" : `, score ${score}`}`;
  return { icon: "comment", brief, text: `${brief}. ${feedback}` };
}
