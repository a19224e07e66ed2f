"""Read how many cards each test declares, by a marker or by skipping where it has too few.

A skip may be written in countless ways, so none is matched as a pattern. The interpreter follows the test on an
imagined host of 1 card, then of 2 cards, and so on. The test's size is the smallest host on which it skips least.

    reader.py      tries the hosts, and gives each test its size (start here)
    cases.py       follows the decorators, fixtures and body of each case on one host
    collection.py  the tests of an imported module, with those that it inherits and imports
    host.py        the interpreter for one imagined host, which notes markers and skips
    signs.py       tells from the text alone which code needn't be followed
    markers.py     the project's own markers and their defaults, from its conftests

`sizing` makes jobs from the sizes, and the rule `too-many-cards` compares them with what the tests start.
"""
