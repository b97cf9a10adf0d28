"""Looking at classes, instances and memory without running their code or changing them.

Everything that depends on CPython's object layout is in this package.
"""
