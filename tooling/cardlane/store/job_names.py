"""Name a job's files in the folder of a run. docs/formats.md describes these names."""

import hashlib
import os
import re

from cardlane.lanes import Job

MAX_NAME_LENGTH = 120
MAX_VARIANT_LENGTH = 32
DIGEST_LENGTH = 8


def log_name(job: Job) -> str:
    """Return the path of the job's log, relative to the run's folder."""
    return f"logs/{make_stem(job)}.log"


def make_stem(job: Job) -> str:
    """Name the job's files. The name is the same in every run, whatever else is selected."""
    stem = job.file.removesuffix(".py").replace("/", ".")
    is_plain_path = re.fullmatch(rf"\w[\w/-]{{0,{MAX_NAME_LENGTH}}}\.py", job.file, re.ASCII)
    if not is_plain_path or not job.lane.name.isascii():
        # Two names may become equal when they are cleaned and cut. The digest keeps them apart.
        digest = hashlib.sha256(os.fsencode(f"{job.file}@{job.lane.name}")).hexdigest()
        shortened = _replace_unsafe_characters(stem)[-MAX_NAME_LENGTH:].lstrip(".-")
        stem = f"{shortened}+{digest[:DIGEST_LENGTH]}"
    stem += f"@{_replace_unsafe_characters(job.lane.name)}"
    if job.variant:
        stem += f"@{_shorten_variant_name(job.variant.name)}"
    if job.lane.auto_cards:
        # The file may be split into one job for each size.
        stem += f"@{job.lane.cards}"
    return stem


def _shorten_variant_name(name: str) -> str:
    shortened = _replace_unsafe_characters(name)[-MAX_VARIANT_LENGTH:]
    if shortened == name:
        return name
    return f"{shortened}+{hashlib.sha256(os.fsencode(name)).hexdigest()[:DIGEST_LENGTH]}"


def _replace_unsafe_characters(name: str) -> str:
    return re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)
