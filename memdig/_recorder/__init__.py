"""Following a program from outside: its start and end, its memory, and its workers."""
