"""Bringing notes in, and taking them out."""

from datetime import UTC, datetime
from uuid import UUID

from starlette.datastructures import UploadFile
from starlette.responses import Response

from memhold.errors import InvalidInput
from memhold.server.console.dispatch import Views, Visiting
from memhold.server.http.context import services_of
from memhold.server.http.responses import attachment
from memhold.transfer.download import ExportFormat, download
from memhold.transfer.exporting import ExportMemory
from memhold.transfer.importing.operations import get_import, list_imports, start_import
from memhold.transfer.reading.items import FORMAT_NAMES

views = Views()


@views.get("/transfer")
async def transfer(visit: Visiting) -> Response:
    tenant = await visit.tenant()
    return visit.show(
        "transfer/start",
        tenant=tenant,
        imports=await visit.run(list_imports) if visit.holds("member", tenant.id) else [],
        formats=FORMAT_NAMES,
        max_bytes=services_of(visit.request).settings.import_max_upload_bytes,
    )


@views.post("/import")
async def upload(visit: Visiting) -> Response:
    archive = visit.form.get("archive")
    if not isinstance(archive, UploadFile) or not archive.filename:
        raise InvalidInput("choose a file to import.")
    job = await visit.submit(start_import, archive=await archive.read(), name=archive.filename)
    return visit.done("Import started.", visit.link(f"/ui/imports/{job.id}"))


@views.get("/imports/{import_id}")
async def progress(visit: Visiting, import_id: UUID) -> Response:
    job = await visit.run(get_import, import_id=import_id, offset=visit.number("offset"))
    return visit.show("transfer/progress", job=job, page=visit.paged(job.problems))


@views.post("/export")
async def export(visit: Visiting) -> Response:
    """A form and not a link, since taking withheld text is audited."""
    kind: ExportFormat = "markdown" if visit.given("kind") == "markdown" else "jsonl"
    reason = visit.given("reason").strip()
    args = ExportMemory.parse(
        {"tenant_id": visit.tenant_id, "force_read": bool(reason), "reason": reason}
    )
    chunks = await download(services_of(visit.request), visit.subject, args, kind)
    return attachment(chunks, kind, stem=f"memhold-{datetime.now(UTC):%Y-%m-%d}")
