"""What the user sees: messages, diagnostics, progress and pages."""
