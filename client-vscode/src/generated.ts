// Generated from the server's types by `make types`.

export interface Replies {
  edit: Run;
  ask: Run;
  race: Run;
  team: Run;
  refine: Run;
  steer: Run;
  answer: Run;
  conversations: Array<ConversationSummary>;
  inbox: Array<InboxEntry>;
  drafts: Record<string, string>;
  rewind: Run;
  amend: Run;
  check: Run | Array<Run>;
  show: Run;
  accept: Run | Array<Run>;
  try: Run;
  reject: Run;
  reopen: Run;
  choose: Run;
  cancel: Run;
  undo: Run;
  redo: Run;
  runs: Array<Run>;
  finishSession: FinishReport;
  listBackends: Array<BackendListing>;
  trust: TrustReply;
  status: ProjectStatus;
  doctor: DoctorReply;
}

export interface Run {
  id: string;
  project: string;
  prompt: string;
  backend: string;
  kind: "edit" | "ask" | "team";
  review: "preview" | "apply";
  path: string | null;
  started: number;
  seconds: number | null;
  model: string | null;
  auth: "api_key" | "bedrock" | "oauth" | "inherit" | null;
  output: string;
  structured: unknown;
  files_changed: Array<string>;
  ignored: Array<string>;
  patch: string;
  hunks: Array<Hunk>;
  revision: number;
  cost: number | null;
  usage: Usage | null;
  steps: number | null;
  verification: CheckVerdict | null;
  feedback: Feedback | null;
  message: string | null;
  branch: string | null;
  onto: string | null;
  in_terminal: boolean;
  tried: boolean;
  clashes: Array<Clash>;
  commits: Array<string>;
  ref: string | null;
  branch_commit: string | null;
  conversation: string;
  conversation_cost: number | null;
  question: Question | null;
  dialogue: Array<Remark>;
  todo: Array<TodoItem>;
  slash_commands: Array<string>;
  plan: string | null;
  job: "review" | "commit_message" | "resolve" | null;
  findings: Array<Finding>;
  rewound: boolean;
  refines: string | null;
  parent: string | null;
  candidates: Array<Run>;
  warnings: Array<string>;
  log: string | null;
  status: "running" | "proposed" | "applied" | "rejected" | "conflict" | "superseded" | "no_change" | "answered" | "failed" | "cancelled" | "interrupted" | "undone";
  error: string | null;
  problems: Array<ServerProblem>;
  commit: string | null;
  reopenable: Array<number>;
  elsewhere?: boolean;
}

export interface Hunk {
  id: number;
  path: string;
  line: number;
  old_text: string;
  new_text: string;
  state: "pending" | "applied" | "rejected" | "conflict";
  kind: "text" | "create" | "delete" | "rename" | "replace" | "mode";
}

export interface Usage {
  input_tokens: number;
  output_tokens: number;
  cache_read_tokens: number;
  cache_write_tokens: number;
}

export interface CheckVerdict {
  state: "running" | "passed" | "failed" | "not_checked";
  attempts: number;
  output: string;
  failed_before: boolean | null;
  revision: number;
  stale: boolean;
  tests_fail_without: boolean | null;
  changed_since: Array<string>;
  flaky: boolean;
  passed: boolean;
}

export interface Feedback {
  stop: boolean;
  validity: "valid" | "invalid" | "unknown";
  score: number | null;
  feedback: string;
}

export interface Clash {
  run: string;
  paths: Array<string>;
}

export interface Question {
  id: string;
  kind: "permission" | "choice" | "text" | "plan";
  text: string;
  options: Array<AnswerOption>;
  several: boolean;
}

export interface AnswerOption {
  id: string;
  label: string;
}

export interface Remark {
  speaker: "user" | "agent";
  text: string;
}

export interface TodoItem {
  text: string;
  status: "pending" | "in_progress" | "completed";
}

export interface Finding {
  path: string;
  line: number;
  text: string;
  severity: "error" | "warning" | "information";
  message: string;
}

export interface ServerProblem {
  code: "failed" | "needs_force" | "conflict" | "other_branch" | "unsaved" | "needs_your_lines" | "follows_another_run" | "commit_refused" | "needs_review" | "possible_secret" | "damaged_record" | "disk_full" | "not_ready" | "bad_credentials" | "untrusted" | "check_failed_before" | "usage_limit" | "outage" | "handed_over" | "typing_kept" | "not_delivered" | "question_withdrawn" | "no_check" | "check_cannot_run" | "withheld" | "tests_weakened" | "tests_prove_nothing" | "install_needed" | "who_pays" | "history_changed" | "add_or_omit" | "check_fails" | "slow_check" | "flaky" | "revision_replaced" | "dev_server" | "fails_together" | "branch_moved" | "typed_in_tried" | "not_pushed";
  message: string;
  remedies: Array<Remedy>;
}

export interface Remedy {
  title: string;
  command: string;
  argument: Record<string, unknown>;
}

export interface ConversationSummary {
  id: string;
  title: string;
  backend: string;
  runs: Array<string>;
  cost: number | null;
  updated: number;
  project: string;
}

export interface InboxEntry {
  conversation: string;
  run: string;
  title: string;
  needs: "answer" | "review" | "finish" | null;
  state: string;
  status: "running" | "proposed" | "applied" | "rejected" | "conflict" | "superseded" | "no_change" | "answered" | "failed" | "cancelled" | "interrupted" | "undone";
  backend: string;
  project: string;
  tried: boolean;
  onto: string | null;
  clashes: Array<string>;
}

export interface FinishReport {
  commits: Array<string>;
  runs: Array<RunOutcome>;
  planned: Array<PlannedCommit>;
  problems: Array<ServerProblem>;
  error: string | null;
}

export interface RunOutcome {
  id: string;
  outcome: "committed" | "discarded" | "already_committed" | "waiting";
  commit: string | null;
}

export interface PlannedCommit {
  runs: Array<string>;
  message: string;
  patch: string;
}

export interface BackendListing {
  name: string;
  description: string;
  capabilities: Record<string, boolean>;
  available: boolean;
  reason: string | null;
  auth: "api_key" | "bedrock" | "oauth" | "inherit" | null;
  note: string | null;
  installable: boolean;
  has_terminal: boolean;
}

export interface TrustReply {
  trusted: boolean;
}

export interface ProjectStatus {
  cost_today: number | null;
  unfinished: number;
  trusted: boolean;
  backend: string | null;
  model: string | null;
  auth: "api_key" | "bedrock" | "oauth" | "inherit" | null;
  available: boolean;
  reason: string | null;
  in_force: Record<string, SettingInForce>;
  inbox: Array<InboxEntry>;
}

export interface SettingInForce {
  value: string;
  key: string;
  source: string | null;
}

export interface DoctorReply {
  text: string;
}

export interface OutputEvent {
  id: string;
  kind: "text" | "tool" | "check";
  text: string;
}

export interface StageEvent {
  id: string;
  text: string;
}

export interface FileSides {
  before: string | null;
  after: string | null;
  earlier: string | null;
}

export interface HunkPlace {
  id: string;
  hunk: number;
  start: number;
  end: number;
}
