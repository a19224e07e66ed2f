"""Go through the jobs of a project's CI, and collect what they test on NPUs, on GPUs and on CPUs."""

import dataclasses
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from cardlane.adopt.init.from_ci import machines, programs
from cardlane.adopt.init.from_ci.calls import CallReader
from cardlane.adopt.init.from_ci.machines import Device
from cardlane.adopt.init.from_ci.model import CiRun, Host, Omission, Reading, Reason
from cardlane.adopt.init.from_ci.shared_job import SharedJobs
from cardlane.adopt.init.inventory import Inventory
from cardlane.checks.ci.job_model import CiJob, CiStep
from cardlane.checks.ci.jobs import list_ci_jobs
from cardlane.checks.ci.tracing.state import Call
from cardlane.checks.ci.tracing.tracer import trace_step
from cardlane.checks.values import Location

_PYTEST_SETTINGS_FILES = ("pytest.ini", ".pytest.ini")
_SETTING = re.compile(r"(\w+) *= *(.+)")

# Each step of a job, with the programs that it starts itself.
TracedSteps = list[tuple[CiStep, list[Call]]]


@dataclass
class CiSurvey:
    """What a project's CI tests."""

    # What the NPU jobs gave.
    npu: Reading = field(default_factory=Reading)
    npu_job_count: int = 0
    shared_jobs: SharedJobs = field(default_factory=SharedJobs)
    # The calls of plain pytest in jobs without cards.
    cpu_runs: list[CiRun] = field(default_factory=list)
    # The calls of plain pytest in jobs that may have cards of some kind, or none.
    unknown_runs: list[CiRun] = field(default_factory=list)
    # The test files that GPU jobs run.
    gpu_files: set[str] = field(default_factory=set)
    # The parts of the CI's files that couldn't be read. They may have more jobs.
    gaps: list[tuple[Location, str]] = field(default_factory=list)


def survey_ci(inventory: Inventory) -> CiSurvey:
    """Read all the CI jobs of a project."""
    survey = CiSurvey()
    reader = CallReader(inventory)
    earlier_gaps = set(inventory.files.unknown)
    jobs = list_ci_jobs(inventory.files, inventory.documents)
    survey.gaps = sorted(inventory.files.unknown - earlier_gaps)
    for job in jobs:
        steps, unread = _trace_job(job, inventory)
        all_calls = [inner for _, calls in steps for call in calls for inner in call.walk()]
        device = machines.read_device(job, all_calls)
        if device is Device.NPU:
            survey.npu_job_count += 1
            survey.npu.omissions += unread
            survey.npu.extend(_read_npu_job(job, steps, all_calls, reader))
            survey.shared_jobs.add(job, [call for _, calls in steps for call in calls], inventory.files)
            continue
        runs = _read_steps(job, steps, Host(), reader).runs
        if device is Device.GPU:
            survey.gpu_files.update(file for run in runs for file in run.files)
        elif device is Device.UNKNOWN:
            survey.unknown_runs += [run for run in runs if not run.command]
        else:
            survey.cpu_runs += [run for run in runs if not run.command]
    return survey


def _trace_job(job: CiJob, inventory: Inventory) -> tuple[TracedSteps, list[Omission]]:
    """Return the steps that could be followed, and an omission for each of the others."""
    steps = []
    unread = []
    for step in job.steps:
        if not step.is_shell:
            if programs.may_start_tests(step.step.script):
                unread.append(Omission(Reason.NOT_READ, step.step.script.place, "a script that isn't for a shell"))
            continue
        try:
            steps.append((step, trace_step(step.step, inventory.files)))
        except RecursionError as error:
            unread.append(Omission(Reason.NOT_READ, step.step.script.place, f"the step {error}"))
    return steps, unread


def _read_npu_job(job: CiJob, steps: TracedSteps, all_calls: Sequence[Call], reader: CallReader) -> Reading:
    place = job.steps[0].step.script.place
    if machines.needs_several_hosts(job, all_calls):
        return Reading(omissions=[Omission(Reason.SEVERAL_HOSTS, place, f"the job {job.name}")])
    host = machines.read_host(job, all_calls)
    if host.cards == 0:
        return Reading()
    return _read_steps(job, steps, host, reader)


def _read_steps(job: CiJob, steps: TracedSteps, host: Host, reader: CallReader) -> Reading:
    result = Reading()
    settings: list[str] = []
    for step, calls in steps:
        start = step.step.script.place
        for call in calls:
            settings += _read_written_pytest_setting(call)
            origin = start
            if call.place.path == start.path:
                origin = call.place
            reading = reader.read(_add_pytest_settings(call, settings))
            reading.runs = [
                dataclasses.replace(
                    run,
                    host=host,
                    job_name=job.name,
                    is_scheduled=job.is_scheduled,
                    origin=origin,
                    timeout=run.timeout or step.timeout,
                )
                for run in reading.runs
            ]
            result.extend(reading)
    return result


def _read_written_pytest_setting(call: Call) -> list[str]:
    """Return the option that stands for a line which a job writes to pytest's settings file."""
    setting = _SETTING.fullmatch(" ".join(call.words[1:]))
    if call.program == "echo" and call.output_file in _PYTEST_SETTINGS_FILES and setting:
        return ["-o", f"{setting[1]}={setting[2]}"]
    return []


def _add_pytest_settings(call: Call, settings: list[str]) -> Call:
    if "pytest" not in call.words:
        return call
    return dataclasses.replace(call, words=[*call.words, *settings])
