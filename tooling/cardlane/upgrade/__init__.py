"""Find what another version of an upstream package breaks in a project. Nothing of either is imported or run.

`plan` decides which versions to read, and `outcome` has them judged. The parts, from the top:

    outcome.py         calls the analysis, then applies silencing and the baseline
    plan.py            turns the user's options into the sources to judge
    analysis/          judges each use of the package against the sources
    pins.py            which package the project extends, and which versions of it the project supports
    releases.py        the cache of releases; `download.py` gets a wheel with pip, and `wheels.py` takes its sources
    folders.py         a version that is a folder; `folder_version.py` finds its number
    import_names.py    the names under which a package is imported
    source.py          one version, as files on the disk

The command `upgrade` calls this package. It builds on `checks` and `pythons`, and needs no card.
"""
