import importlib
import pkgutil

import pytest

import memhold
from memhold.catalog import JOBS, OPERATIONS
from memhold.core.jobs.job import Job
from memhold.core.operation import Operation
from memhold.storage.backlog import Task

# Importing one of these would start a program.
PROGRAMS = ("__main__", "serving")


@pytest.mark.parametrize(("kind", "listed"), [(Operation, OPERATIONS.values()), (Job, JOBS)])
def test_nothing_that_is_defined_anywhere_is_left_out(kind, listed):
    names = [found.name for found in pkgutil.walk_packages(memhold.__path__, "memhold.")]
    modules = [importlib.import_module(name) for name in names if not name.endswith(PROGRAMS)]
    defined = {id(v): v.name for m in modules for v in vars(m).values() if isinstance(v, kind)}
    assert defined == {id(each): each.name for each in listed}


def test_every_backlog_task_has_a_job():
    assert set(Task) <= {job.name for job in JOBS}
