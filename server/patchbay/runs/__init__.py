"""The one path: request, copy, backend, check, proposal, landing, commit."""
