"""`patchbay chat`: a conversation in a terminal. Only `keyboard.py` and `completion.py` import prompt_toolkit."""
