"""Conversations: their stored turns, their live agents, and all that passes between an agent and the user."""
