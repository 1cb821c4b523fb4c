"""Renders pages. Every value is escaped, and a name that a template lacks is an error."""

import zlib
from functools import cache
from typing import Any

import jinja2
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.staticfiles import StaticFiles

from memhold.assets import STATIC, TEMPLATES

environment = jinja2.Environment(
    loader=jinja2.FileSystemLoader(TEMPLATES),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
)
_files = StaticFiles(directory=STATIC)


def render(request: Request, template: str, status_code: int = 200, **context: Any) -> Response:
    page = environment.get_template(template).render(request=request, static=_static_url, **context)
    return HTMLResponse(page, status_code)


async def static_file(request: Request) -> Response:
    response = await _files.get_response(request.path_params["name"], request.scope)
    response.headers["Cache-Control"] = "public, max-age=86400"
    return response


@cache
def _static_url(name: str) -> str:
    """Changes with the file, so that no browser pairs an old copy with a new page."""
    return f"/static/{name}?v={zlib.crc32((STATIC / name).read_bytes()):x}"
