"""Every operation and every job. Surfaces are made from these lists, or tested against them."""

from memhold.accounts import (
    audit,
    explain,
    grants,
    groups,
    guidance,
    instance,
    keys,
    tenants,
    users,
)
from memhold.accounts.oauth import connections, upkeep
from memhold.accounts.onboarding import bootstrap
from memhold.core.jobs import runner
from memhold.core.jobs.job import Job
from memhold.core.operation import Operation
from memhold.curation import lint, merging, queue, scan, sweeps, verifying
from memhold.curation.refine import refining
from memhold.derived import annotations, autolinks, extracting, summaries
from memhold.documents import (
    deleting,
    editing,
    forgetting,
    history,
    linking,
    listing,
    mining,
    reading,
    restoring,
    storing,
    updating,
)
from memhold.ranking import reindexing
from memhold.search import chatgpt, related, searching
from memhold.storage import embedding
from memhold.transfer import exporting
from memhold.transfer.importing import job as import_job
from memhold.transfer.importing import operations as importing
from memhold.transfer.sync import feed
from memhold.usage import hot, outcomes, pruning, stats
from memhold.usage.mining import logs

# In the order in which agents see the tools. A test fails if a module is missing.
_MODULES = (
    *(searching, storing, reading, listing, related, updating, chatgpt),
    *(editing, deleting, forgetting, history, restoring, linking),
    *(verifying, lint, queue, merging, refining, scan, sweeps),
    *(outcomes, stats, hot, logs, mining, pruning),
    *(summaries, annotations, extracting, autolinks),
    *(importing, import_job, exporting, feed),
    *(grants, explain, audit, users, groups, tenants, keys, connections, upkeep, instance),
    *(bootstrap, guidance, embedding, reindexing, runner),
)
_DEFINED = [value for module in _MODULES for value in vars(module).values()]

OPERATIONS = {each.name: each for each in _DEFINED if isinstance(each, Operation)}
TOOLS = {name: operation for name, operation in OPERATIONS.items() if operation.toolset}
JOBS = list({each.name: each for each in _DEFINED if isinstance(each, Job)}.values())
