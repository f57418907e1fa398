"""Patchbay as an Agent Client Protocol agent, for editors such as Zed. Its sessions are conversations."""
