"""Pairs the database's active embedding space with an embedder that can fill it."""

import asyncio
import time
from dataclasses import dataclass, field

import structlog

from memhold.db.database import Database
from memhold.db.sql import Connection
from memhold.embeddings.base import Embedder, Identity
from memhold.embeddings.providers import configured, open_embedder
from memhold.embeddings.rerank import SMALL_MODEL, SMALL_REVISION, Reranker
from memhold.embeddings.settings import EmbeddingSettings
from memhold.errors import MemholdError, SetupError
from memhold.index import spaces
from memhold.index.servers import Registration
from memhold.index.spaces import Space

# A replaced model stays loaded this long, for the requests that were under way.
LINGER_SECONDS = 120.0
RETRY_SECONDS = 5.0

log = structlog.get_logger(__name__)


@dataclass(frozen=True)
class Model:
    space: Space
    embedder: Embedder


@dataclass
class _Trial:
    """An attempt to embed with the model that `memhold reembed` is building vectors for."""

    identity: Identity
    problem: asyncio.Task[str | None]
    started_at: float = field(default_factory=time.monotonic)

    @property
    def passed(self) -> bool:
        return self.problem.done() and self.problem.result() is None

    @property
    def worth_repeating(self) -> bool:
        waited = time.monotonic() - self.started_at > RETRY_SECONDS
        return waited and self.problem.done() and not self.passed


class Models:
    def __init__(self, db: Database, settings: EmbeddingSettings) -> None:
        self.reranker = Reranker()
        self.small_reranker = Reranker(SMALL_MODEL, SMALL_REVISION)
        self._db = db
        self._settings = settings
        self._active: Model | None = None
        self._embedders: dict[Identity, Embedder] = {}
        self._needed_at: dict[Identity, float] = {}
        self._opening = asyncio.Lock()
        self._trial: _Trial | None = None
        self._registration = Registration(db)

    async def active(self) -> Model:
        """The first call loads the model, or raises SetupError; make it outside a transaction."""
        if self._active is None:
            async with self._opening:
                self._active = self._active or await self._adopt()
        elif self._trial and self._trial.passed:
            # The switch may come at any moment, and no request after it may use the old vectors.
            await self._follow()
        return self._active

    @property
    def loaded(self) -> Model | None:
        """The active model, unless `active` would first have to load it or look for a switch."""
        return None if self._trial and self._trial.passed else self._active

    @property
    def at_hand(self) -> Model | None:
        """The active model, if it can embed a short text so soon that a transaction may wait."""
        model = self.loaded
        return model if model and model.embedder.answers_at_once else None

    async def of(self, space: Space) -> Model:
        return Model(space, await self.embedder(space.identity))

    async def embedder(self, identity: Identity | None = None) -> Embedder:
        """That of `identity`, or else the one that the settings name."""
        if identity in self._embedders:
            return self._embedders[identity]
        async with self._opening:
            return await self._embedder(identity)

    async def refresh(self) -> None:
        """Loads the model that `memhold reembed` is switching to, reports that, and follows."""
        if self._active is None:
            return
        building = await self._follow()
        trial = self._try(building.identity if building else None)
        finished = trial if trial and trial.problem.done() else None
        await self._registration.report(
            self._active.space,
            next_model=finished.identity if finished else None,
            problem=finished.problem.result() if finished else None,
        )
        await self._free_all_but(
            {space.identity for space in (self._active.space, building) if space}
        )

    async def close(self) -> None:
        self._try(None)
        await self._registration.leave()
        for embedder in self._embedders.values():
            await embedder.close()

    async def _follow(self) -> Space | None:
        """Switches to the database's active space. Returns the one being built, if any."""
        before = self._active
        async with self._db.connection() as conn:
            current = {
                each.state: each for each in await spaces.in_state(conn, "active", "building")
            }
        if before and current["active"] != before.space:
            model = await self.of(current["active"])
            if self._active is before:
                self._active = model
                log.info("switched embedding model", model=str(model.space.identity))
        return current.get("building")

    def _try(self, identity: Identity | None) -> _Trial | None:
        """In the background, since loading a model can mean a long download."""
        if self._trial and (self._trial.identity != identity or self._trial.worth_repeating):
            self._trial.problem.cancel()
            self._trial = None
        if identity and not self._trial:
            self._trial = _Trial(identity, asyncio.create_task(self._problem_with(identity)))
        return self._trial

    async def _problem_with(self, identity: Identity) -> str | None:
        try:
            await (await self.embedder(identity)).embed_query("Is this model ready?")
        except MemholdError as error:
            log.warning("cannot use the next embedding model", cause=error.message)
            return error.message
        except Exception:
            log.exception("cannot use the next embedding model")
            return "It failed unexpectedly; see its log."
        return None

    async def _free_all_but(self, needed: set[Identity]) -> None:
        now = time.monotonic()
        self._needed_at |= dict.fromkeys(needed, now)
        for identity in self._embedders.keys() - needed:
            if now - self._needed_at.setdefault(identity, now) >= LINGER_SECONDS:
                del self._needed_at[identity]
                await self._embedders.pop(identity).close()

    async def _embedder(self, identity: Identity | None) -> Embedder:
        if identity in self._embedders:
            return self._embedders[identity]
        embedder = await open_embedder(self._settings, identity=identity)
        self._embedders[embedder.identity] = embedder
        return embedder

    async def _adopt(self) -> Model:
        async with self._db.transaction() as conn:
            space = await self._usable_space(conn)
        if space is None:
            identity = (await self._embedder(None)).identity
            async with self._db.transaction() as conn:
                await spaces.lock(conn)
                space = await self._usable_space(conn) or await spaces.replace_all(conn, identity)
        return Model(space, await self._embedder(space.identity))

    async def _usable_space(self, conn: Connection) -> Space | None:
        """None if nothing is stored yet, so that the configured model may take over."""
        known = await spaces.in_state(conn, *spaces.STATES)
        active = next((space for space in known if space.state == "active"), None)
        states = {space.state for space in known if self._is_configured(space)}
        if active is None or "active" in states:
            return active
        if states:
            which = "was replaced; please update them"
            if "building" in states:
                which = "`memhold reembed` has yet to switch to"
            log.warning(
                f"the embedding settings name a model that {which}", in_use=str(active.identity)
            )
            return active
        await conn.execute("SET LOCAL memhold.operator = 'on'")
        if not await conn.fetchval("SELECT true FROM sections LIMIT 1"):
            return None
        provider, model, dimension = configured(self._settings)
        wanted = Identity(provider, model, dimension) if dimension else f"{provider}/{model}"
        raise SetupError(
            f"The notes were embedded with {active.identity}, but the settings name {wanted}. "
            "Put the settings back, or run `memhold reembed` with the new ones to switch."
        )

    def _is_configured(self, space: Space) -> bool:
        provider, model, dimension = configured(self._settings)
        return space.identity == Identity(provider, model, dimension or space.identity.dimension)
