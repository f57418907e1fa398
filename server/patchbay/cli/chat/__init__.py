"""`patchbay chat`: a conversation in a terminal. Only `keyboard.py` imports prompt_toolkit."""
