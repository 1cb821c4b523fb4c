"""The console's routes."""

from fastapi import APIRouter
from starlette.responses import RedirectResponse, Response

from memhold.errors import NotFound
from memhold.server.console import filters
from memhold.server.console.dispatch import Views
from memhold.server.console.views import (
    admin,
    curation,
    documents,
    editing,
    history,
    keys,
    memories,
    sharing,
    tenants,
    transfer,
)
from memhold.server.http import pages

pages.environment.filters.update(filters.FILTERS)

router = APIRouter(include_in_schema=False)
router.add_api_route("/static/{name:path}", pages.static_file)
_last = Views()


@router.get("/")
@router.get("/ui/")
async def enter() -> Response:
    return RedirectResponse("/ui")


@_last.get("/{unknown:path}")
async def nothing() -> Response:
    raise NotFound("no such page.")


# `editing` comes before `documents`, or /documents/new would be read as an id.
_MODULES = (
    memories,
    editing,
    documents,
    history,
    sharing,
    curation,
    tenants,
    keys,
    transfer,
    admin,
)
VIEWS: list[Views] = [*(module.views for module in _MODULES), _last]

for views in VIEWS:
    router.include_router(views)
