"""Following a landed change through the user's later edits, so that it can be committed or undone on its own.

alignment.py           places.py                  shares.py                     gate.py
cuts the user's   ->   follows each changed  ->   chooses the version of   ->   tests the text that
edits apart            place through them         each place for a commit       those versions make
"""
