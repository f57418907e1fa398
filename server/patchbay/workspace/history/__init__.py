"""Git in a copy: the user's branches, history and staged changes, without the contents of excluded files.

    the user's repository -> archive -------------------> template ---------------> the copy's .git
    only ever read           one for each project, with    one for each folder, with  a few small files, put back
    (snapshot.py)            the history that is safe      refs and index as well     for each run
                             (archive.py)                  (copy_repository.py)       (copy_repository.py)

Each step is taken only when what it rests on has changed. `git_use.py` finds out what an agent did with git, and
`set_aside.py` keeps the effects of that out of its proposal.
"""
