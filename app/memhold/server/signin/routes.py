from fastapi import APIRouter

from memhold.server.signin import consent, first_run, login, protocol

router = APIRouter(include_in_schema=False)
for module in (protocol, consent, login, first_run):
    router.include_router(module.router)
