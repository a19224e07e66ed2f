"""An abstract interpreter: it follows a test without running it, and records what the test would do.

It walks the syntax tree as Python would, but any value may be unknown (see `checks.values`). It follows calls into the
project's test helpers. Any other call is only recorded, and its result is unknown. For example:

    @pytest.mark.parametrize("size", [1, 4])
    def test_engine(size):
        os.environ["MODE"] = "fast"
        LLM("model", tensor_parallel_size=size)

This gives two traces. The second one has a write of "fast" to `MODE`, and a call of `vllm.LLM` with
`tensor_parallel_size=4`. That 4 remembers that it was written in the decorator, so a finding can point there.
`checks.analysis` and the rules read the traces.

Where a condition is unknown, both branches are followed, and a name keeps only a value on which they agree. So what a
trace says about a value is certain, and a rule reports nothing about a value that is unknown.

From a test module to its traces (start here):

    tracer.py        chooses what to trace in a module, and makes one trace for each case of a test
    prefilter.py     tells from the text alone that most tests can't matter, which saves most of the time
    parametrize.py   the cases of a test
    fixtures.py      the fixtures that a test can use
    case_runner.py   runs one case as pytest would: set-up, fixtures, body and tear-down
    module_cache.py  imports each module once, makes the interpreters, and stops them at the limits

One `Interpreter` object makes one trace. Its code is spread over a chain of classes, and each class extends the one
above it. Only the first class has state, and it declares the few methods that a class needs from a later one:

    base.py          InterpreterBase
    expressions.py   ExpressionEvaluator   one method `evaluate_X` for each kind of expression `ast.X`
    assignments.py   AssignmentRunner      one method `run_X` for each kind of statement that stores a value
    statements.py    StatementRunner       the same for blocks, branches, loops and definitions
    names.py         NameResolver          what a name, an import or an attribute stands for
    functions.py     FunctionRunner        the project's own functions, classes and context managers
    calls.py         Interpreter           what to do with a call

An expression without a method is unknown, and a statement without a method does nothing.

Data, and plain functions on it:

    trace.py         the result: `Trace`, with its calls and its writes to the environment
    recorder.py      fills a trace, and knows which calls change the environment or install a mock
    objects.py       scopes, functions, classes and instances
    operators.py     `+`, `==`, `in`, `[]` and so on, for values that may be unknown
    library.py       the built-in and standard functions whose results can be computed; add a new one there
    methods.py       the same for the methods of texts, lists, dicts and paths
"""
