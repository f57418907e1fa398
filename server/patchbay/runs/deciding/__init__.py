"""What becomes of a proposal: the user's decisions, the journal of landings, and the session."""
