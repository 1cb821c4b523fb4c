"""What a feature is made of: operations, their rules and transactions, and jobs."""

from memhold.core.jobs import Job, NoPayload, job
from memhold.core.operations import Call, Effect, Operation, Toolset, operation, staged_operation
from memhold.core.rules import AnyReader, OnTenant, Rule, SystemAdmin
from memhold.core.services import Services, open_services
from memhold.core.tx import INSTANCE, Target, Tx, begin, system_transaction

__all__ = [
    "INSTANCE",
    "AnyReader",
    "Call",
    "Effect",
    "Job",
    "NoPayload",
    "OnTenant",
    "Operation",
    "Rule",
    "Services",
    "SystemAdmin",
    "Target",
    "Toolset",
    "Tx",
    "begin",
    "job",
    "open_services",
    "operation",
    "staged_operation",
    "system_transaction",
]
