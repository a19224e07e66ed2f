"""Split the job of a file into one job for each size that its tests declare."""

import dataclasses
from collections import defaultdict

from cardlane.checks.declared.reader import FileSizes, TestSize
from cardlane.lanes import Job
from cardlane.lanes.patterns import covers_node


def with_cards(job: Job, cards: int) -> Job:
    """Return the same job with another size."""
    return dataclasses.replace(job, lane=dataclasses.replace(job.lane, cards=cards))


def split_job(job: Job, sizes: FileSizes) -> list[Job]:
    """Return the jobs that together run each of this job's tests once. None is smaller than this job.

    All jobs but one name their tests. That one leaves those out, and so also runs the tests that the plan can't see.
    """
    tests = _list_own_tests(job, sizes)
    if not tests:
        return [with_cards(job, max(job.lane.cards, sizes.cards))]
    rest_cards = _choose_size_of_rest(tests, sizes.cards)

    ids_by_size: dict[int, list[str]] = defaultdict(list)
    for test in tests:
        if test.is_renamed:
            ids_by_size[rest_cards].append(test.node_id)
        else:
            ids_by_size[test.cards].append(test.node_id)
    if len(ids_by_size) == 1:
        return [with_cards(job, rest_cards)]

    named_elsewhere = tuple(node for cards, ids in ids_by_size.items() if cards != rest_cards for node in ids)
    jobs = []
    for cards, ids in sorted(ids_by_size.items()):
        if cards == rest_cards:
            part = dataclasses.replace(job, without=job.without + named_elsewhere, known_tests=tuple(ids))
        else:
            part = dataclasses.replace(job, only=tuple(ids), known_tests=tuple(ids))
        jobs.append(with_cards(part, cards))
    return jobs


def _list_own_tests(job: Job, sizes: FileSizes) -> list[TestSize]:
    """List the tests that the job is to run. One that the config skips needs no card, and is left to the rest."""
    tests = []
    for test in sizes.tests:
        node_ids = [test.node_id]
        if not job.may_run(test.node_id):
            # The lane may name single cases of the test.
            node_ids = [node for node in job.only if covers_node(test.node_id, node) and job.may_run(node)]
        for node_id in node_ids:
            if not any(covers_node(skipped, node_id) for skipped in job.skips):
                tests.append(dataclasses.replace(test, node_id=node_id, cards=max(test.cards, job.lane.cards)))
    return tests


def _choose_size_of_rest(tests: list[TestSize], file_cards: int) -> int:
    """Choose the smallest of the tests' sizes that is enough for the tests that can't be named."""
    sizes = sorted({test.cards for test in tests})
    needed = max([file_cards, *(test.cards for test in tests if test.is_renamed)])
    return next((cards for cards in sizes if cards >= needed), sizes[-1])
