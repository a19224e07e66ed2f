"""What each name in the project stands for, with one version of upstream installed.

`checks.python` parses the files. `checks.interpreter` follows the values of one test, and this package infers the types
of all code. Everything is read when it is first asked for, so most of upstream is never parsed.

    world.py        the project with one version of upstream; the other parts reach each other through it
    trees.py        the files of the project or of upstream, and a search for words in them
    scopes.py       modules, classes and functions, with the names that they bind; `bindings.py` finds the names
    classes.py      the bases of a class, and the attributes that its methods set
    imports.py      the module behind an import; `lazy_names.py` reads a module's `__getattr__`
    members.py      the attributes of modules, classes and instances
    evaluator.py    the value of an expression; `names.py`, `call_results.py` and `annotations.py` help it
    guards.py       conditions on upstream's version; `guard_functions.py` follows the project's functions for them
    branches.py     which blocks of an `if` or a `try` run
    signatures.py   parameters, and whether arguments fit them; `callables.py` finds those of a function or a class
    values.py       the kinds of value
"""
