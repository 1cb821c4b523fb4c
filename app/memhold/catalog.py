"""Every operation and every job. Surfaces are made from these lists, or tested against them."""

import memhold.accounts.keys.operations
import memhold.accounts.keys.self_service
import memhold.accounts.tenants.operations
import memhold.accounts.tenants.self_service
import memhold.transfer.importing.job
import memhold.transfer.importing.operations
from memhold.accounts import explain, grants, groups, instance, users
from memhold.accounts.oauth import connections, upkeep
from memhold.core.jobs import housekeeping
from memhold.core.jobs.job import Job
from memhold.core.operation import Operation
from memhold.curation import cleanup, lint, merging, queue, sweeps, verifying
from memhold.curation.refine import refining
from memhold.derived import annotating, extracting, summaries
from memhold.derived import linking as automatic_links
from memhold.documents import (
    browsing,
    deleting,
    editing,
    forgetting,
    history,
    linking,
    listing,
    mining,
    reading,
    restoring,
    rewriting,
    storing,
    updating,
)
from memhold.ranking import reindexing
from memhold.search import chatgpt, related, searching
from memhold.storage import embedding
from memhold.transfer import exporting
from memhold.transfer.sync import feed
from memhold.usage import hot, outcomes, pruning, stats
from memhold.usage.mining import logs

# In the order in which agents see the tools. A test fails if a module is missing.
_MODULES = (
    *(searching, storing, reading, listing, related, updating, chatgpt),
    *(browsing, rewriting, editing, deleting, forgetting, history, restoring, linking),
    *(verifying, lint, queue, merging, refining, cleanup, sweeps),
    *(outcomes, stats, hot, logs, mining, pruning),
    *(summaries, annotating, extracting, automatic_links),
    *(memhold.transfer.importing.operations, memhold.transfer.importing.job, exporting, feed),
    *(grants, explain, users, groups, memhold.accounts.tenants.self_service),
    *(memhold.accounts.tenants.operations, memhold.accounts.keys.operations),
    *(memhold.accounts.keys.self_service, connections, upkeep, instance),
    *(embedding, reindexing, housekeeping),
)
_DEFINED = [value for module in _MODULES for value in vars(module).values()]

OPERATIONS = {
    each.name: each
    for each in _DEFINED
    if isinstance(each, Operation)
    and each.name not in ("link_note", "annotate_note", "extract_from_note")
}
TOOLS = {name: operation for name, operation in OPERATIONS.items() if operation.toolset}
JOBS = list({each.name: each for each in _DEFINED if isinstance(each, Job)}.values())
