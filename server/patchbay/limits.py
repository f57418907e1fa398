"""The sizes past which Patchbay refuses or prunes. docs/safety.md states each of them."""

MIB = 1024 * 1024

FILE_BYTES = 32 * MIB  # A file that a run is asked about, or changes.
UNTRACKED_FILE_BYTES = 32 * MIB  # A larger untracked file stays out of copies.
PROPOSAL_BYTES = 128 * MIB
PROPOSAL_FILES = 5000
PROMPT_BYTES = 2 * MIB
ATTACHED_TEXT_BYTES = 1 * MIB
IMAGE_BYTES = 5 * MIB  # One attached image.
ATTACHMENTS = 20  # Of one prompt.
OUTPUT_BYTES = 4 * MIB  # What is kept of a program's or model's output: its end.
LINE_BYTES = 16 * MIB  # One message of an agent program. A longer one is not understood.
REPLY_BYTES = 64 * MIB  # One reply of a model's server, as it is sent.
DOCUMENT_BYTES = 4 * MIB  # A settings, team or task file.
DOCUMENT_VALUES = 50_000  # In one of those, with YAML's aliases written out.
UNSENT_BYTES = 64 * MIB  # That wait for a frozen client, before the engine drops it.
RUNS_AT_ONCE = 16
IGNORE_PATTERN_LENGTH = 1024
GIT_SECONDS = 600  # For one git command.

LOG_BYTES = 8 * MIB  # One run's log.
KEPT_RUNS = 2000
KEPT_BYTES = 512 * MIB  # Stored runs with their logs.
COPIES_PER_PROJECT = 4  # Idle warm folders.
EARLY_COPY_BYTES = 1024 * MIB  # A larger project is not copied before a run asks for it.
COPIES_BYTES = 8192 * MIB
CLONED_BYTES = 2048 * MIB  # Build products that are copied into one folder, where they cannot be layered.
CLONED_FILES = 100_000  # In one build folder.
