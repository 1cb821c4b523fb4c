import subprocess
import sys

import pytest

from memhold.catalog import JOBS, OPERATIONS
from memhold.core import Job, Operation
from memhold.storage.backlog import Task
from tests.support.modules import module_values


@pytest.mark.parametrize(("kind", "listed"), [(Operation, OPERATIONS.values()), (Job, JOBS)])
def test_nothing_that_is_defined_anywhere_is_left_out(kind, listed):
    defined = {id(value): value.name for value in module_values() if isinstance(value, kind)}
    assert defined == {id(each): each.name for each in listed}


@pytest.mark.slow
def test_the_server_and_the_command_load_without_any_extra():
    absent = ["anydoc", "botocore", "bs4", "google.auth", "html_to_markdown", "liteparse"]
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({[*absent, 'pypdf', 'valkey']}));"
        "import memhold.catalog, memhold.server.app, memhold.cli.main, memhold.cli.mirror.command"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_every_backlog_task_has_a_job():
    assert set(Task) <= {job.name for job in JOBS}


def test_jobs_keep_the_names_that_released_queues_hold():
    assert {job.name for job in JOBS} >= {
        *("prune_job_log", "align_graphs", "renew_terms", "embed_pending", "clean_up"),
        *("sweep_documents", "sweep_records", "sweep_vectors", "tidy_attention", "link_notes"),
        *("annotate_notes", "extract_facts", "run_import", "prune_sign_ins"),
    }
