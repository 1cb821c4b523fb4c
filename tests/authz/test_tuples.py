import json
import re
from pathlib import Path

import memhold
from memhold.transfer.importing.operations import import_memory
from tests.transfer.samples import DENYER

SOURCE = Path(memhold.__file__).parent


def test_only_authz_queries_the_tuples():
    query = re.compile(r"(FROM|JOIN) tuples\b|(?<!class )\bRelationTuple\b")
    readers = [file for file in SOURCE.rglob("*.py") if query.search(file.read_text())]
    assert {file.relative_to(SOURCE).parts[0] for file in readers} == {"authz"}


async def test_uses_that_the_operator_imports_count_for_the_tenants_owner(instance):
    owner = await instance.person()
    await instance.run(
        import_memory, tenant_id=owner.tenant_id, name="a.json", data=json.dumps(DENYER)
    )
    query = "SELECT subject_id FROM document_uses WHERE tenant_id = $1"
    assert [user for (user,) in await instance.sql(query, owner.tenant_id)] == [owner.subject_id]
